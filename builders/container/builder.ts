import { join } from 'node:path';
import { GiltError } from '../../host/errors.js';
import { randomId } from '../../host/files.js';
import { requireProgram } from '../../host/programs.js';
import type { HashedFile } from '../../registry/digest.js';
import type { Build, Builder } from '../build.js';
import { holdStill } from '../hold-still.js';
import { compareListings, listFiles, saveChanges } from '../layers/capture.js';
import { readEntries } from '../layers/entries.js';
import { isOfOneMachine, withoutMachineTraces } from '../layers/normalise.js';
import { makeRoom, treeOf } from '../layers/stacks.js';
import { writeLayer } from '../layers/write.js';
import { LINUX_DIALECT } from '../linux-dialect.js';
import { installPackages, type Operation, ROOT_SETTINGS } from '../operations.js';
import type { Plan } from '../plan.js';
import { runSteps } from '../step-runner.js';
import { ContainerWorkbench } from './workbench.js';

/** Before the recipe's steps, so that editing one never installs it again. A VM gets it too, to share their cache. */
const DISPLAY_SERVER = installPackages(
  'Install the display server',
  ['tigervnc-standalone-server'],
  ['tigervnc-server-minimal'],
);

export const containerBuilder: Builder = {
  dialect: LINUX_DIALECT,

  check(from, medium, { env }) {
    if ('debian' in from) requireProgram('mmdebstrap', env);
    if (medium === 'layers') return;
    throw new GiltError(
      'bad-recipe',
      `A container cannot be built from ${'disk' in from ? 'a disk' : 'a linux-qemu image'}`,
      {
        hint: 'Start from a linux-docker image, which can also be the base of a VM.',
      },
    );
  },

  async build(plan, build) {
    return {
      medium: 'layers',
      files: await buildLayers(plan, [...plan.operations, plan.runtime], build),
      isExact: true,
    };
  },

  async commit({ folder, files }, workspace) {
    const { signal } = workspace;
    const driver = await workspace.drivers.container();
    const machine = await driver.revive(folder, ROOT_SETTINGS);
    const [pristine, spool, layer] = [
      join(workspace.folder, 'pristine'),
      join(workspace.folder, 'spool'),
      join(workspace.folder, randomId()),
    ];
    // On one engine, the files that two containers have from their image have the same change times.
    const before = await driver
      .startForBuild(pristine, files, ROOT_SETTINGS, workspace, folder)
      .then((other) => listFiles(other, signal))
      .finally(() => driver.destroy(pristine));
    const image = await treeOf(files, workspace.cache);
    const whiteouts = await holdStill(machine, 'processes', async () =>
      saveChanges(
        machine,
        compareListings(before, await listFiles(machine, signal), image, isOfOneMachine),
        spool,
        signal,
      ),
    );
    const changes = [...(await readEntries(spool)), ...whiteouts];
    const lower = await makeRoom(files, workspace);
    return { files: [...lower, await writeLayer(withoutMachineTraces(changes), layer, signal)] };
  },

  async open({ folder, files }, workspace) {
    return (await workspace.drivers.container()).startForBuild(folder, files, ROOT_SETTINGS, workspace);
  },
};

export function buildLayers({ base, addsDisplay }: Plan, operations: Operation[], build: Build): Promise<HashedFile[]> {
  return runSteps(
    new ContainerWorkbench(build),
    base.files,
    [...(addsDisplay ? [DISPLAY_SERVER] : []), ...operations],
    build,
  );
}
