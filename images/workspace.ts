import { join } from 'node:path';
import type { Workspace } from '../builders/build.js';
import { StepCache } from '../builders/step-cache.js';
import { useCaches } from '../host/caches.js';
import { randomId } from '../host/files.js';
import type { CallOptions } from '../host/progress.js';
import { createStaging } from '../host/staging.js';
import type { Context } from '../overlays/context.js';

export interface OpenWorkspace extends Workspace, AsyncDisposable {
  /** A folder for one more machine, which is ended with the workspace. */
  machineFolder(): string;
}

/** For work on goldens other than a build. */
export async function openWorkspace(
  context: Context,
  { onProgress, signal, emulate = false }: CallOptions & { emulate?: boolean },
): Promise<OpenWorkspace> {
  const { host, drivers } = context;
  const caches = await useCaches(host.paths, signal);
  const staging = await createStaging(host.paths).catch((error) => {
    caches[Symbol.dispose]();
    throw error;
  });
  const machines: string[] = [];
  await context.service.ensureRunning();
  return {
    ...{ host, drivers, onProgress, signal, emulate },
    folder: staging.folder,
    cache: new StepCache(host.paths, { reusesSteps: true, reusesChoices: true }),
    machineFolder() {
      const folder = join(staging.folder, randomId());
      machines.push(folder);
      return folder;
    },
    async [Symbol.asyncDispose]() {
      using _caches = caches;
      await using _staging = staging;
      await Promise.all(machines.map((folder) => drivers.destroy(folder)));
    },
  };
}
