import { GiltError } from '../../host/errors.js';
import { requireProgram } from '../../host/programs.js';
import type { HashedFile } from '../../registry/digest.js';
import type { Build, Builder } from '../build.js';
import { bootstrapDebian } from '../debian.js';
import { installPackages } from '../operations.js';
import type { Plan } from '../plan.js';
import { runSteps } from '../step-runner.js';
import { ContainerWorkbench } from './workbench.js';

/** Before the recipe's steps, so that editing one never installs it again. A VM gets it too, to share their cache. */
const DISPLAY_SERVER = installPackages('Install the display server', ['tigervnc-standalone-server']);

export const containerBuilder: Builder = {
  check({ base }, { env }) {
    if ('debian' in base) requireProgram('mmdebstrap', env);
    else if (base.golden.medium !== 'layers') {
      throw new GiltError('bad-recipe', `A container cannot be built from a ${base.golden.platform} image`, {
        hint: 'Start from a linux-docker image, which can also be the base of a VM.',
      });
    }
  },

  fingerprint: async () => DISPLAY_SERVER,

  async build(plan, build) {
    const layers = await buildLayers(plan, build);
    return { medium: 'layers', files: await runSteps(new ContainerWorkbench(build), layers, [plan.runtime], build) };
  },
};

/** The base and the recipe's steps. */
export async function buildLayers({ base, addsDisplay, operations }: Plan, build: Build): Promise<HashedFile[]> {
  const first = 'debian' in base ? [await bootstrapDebian(base.debian, base.mirror, build)] : base.files;
  return runSteps(
    new ContainerWorkbench(build),
    first,
    [...(addsDisplay ? [DISPLAY_SERVER] : []), ...operations],
    build,
  );
}
