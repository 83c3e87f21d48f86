import { NAME_PATTERN } from '../../host/names.js';
import type { Step } from '../../recipes/recipe.js';
import type { Opening } from '../../registry/settings.js';
import type { Draft } from '../draft.js';
import type { OsworldTask } from './task.js';

/**
 * A container's prepared state holds only files, and any step may start a program or depend on one. So the setup only
 * brings the files into the guest, and all steps run in their order when the task opens.
 */
export function draftOf({ id, instruction = '', steps }: OsworldTask): Draft {
  const setup: Step[] = [];
  const open = steps.map((step, index): Opening => {
    if (step.type !== 'download' && step.type !== 'upload_file') return { osworld: step, number: index + 1 };
    const files = step.files.map((file) => {
      const [name, to] = [`fetch ${file.path}`, `/var/tmp/gilt-task-${setup.length}`];
      setup.push(
        'url' in file
          ? { name, to, kind: 'download', url: file.url }
          : { name, to, kind: 'copy', from: file.local_path },
      );
      return { waiting: to, path: file.path };
    });
    const placing = { type: step.type, files };
    return { osworld: placing, number: index + 1 };
  });
  return { name: NAME_PATTERN.test(id) ? id : 'osworld-task', instruction, setup, open };
}
