import { mkdir, readdir, rename, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { ifExists, randomId } from './files.js';
import { lock, tryLock } from './locks.js';
import type { Paths } from './paths.js';

export interface Staging extends AsyncDisposable {
  readonly folder: string;
}

/** A folder for unfinished work, on the store's file system and locked for as long as it is in use. */
export async function createStaging(paths: Paths): Promise<Staging> {
  const id = randomId();
  const held = await lock(paths.lock(`staging-${id}`), { what: 'a staging folder', timeoutMs: 10_000 });
  const folder = join(paths.dataFolder('staging'), id);
  await mkdir(folder).catch((error) => {
    held[Symbol.dispose]();
    throw error;
  });
  return {
    folder,
    async [Symbol.asyncDispose](): Promise<void> {
      using _lock = held;
      await rm(folder, { recursive: true, force: true });
    },
  };
}

/** Hands the staging folders of dead processes to the trash, which also stops the machines in them. */
export async function trashAbandonedStaging(
  paths: Paths,
  discard = (folder: string): Promise<unknown> => moveToTrash(paths, folder),
): Promise<void> {
  const staging = paths.dataFolder('staging');
  for (const id of await readdir(staging)) {
    using abandoned = await tryLock(paths.lock(`staging-${id}`));
    if (abandoned) await discard(join(staging, id));
  }
}

/** One rename, whatever the folder holds. Returns where it went. `owner` lets whoever discards it find it there. */
export async function moveToTrash(paths: Paths, folder: string, owner = ''): Promise<string> {
  const target = join(paths.dataFolder('trash'), `${owner}${randomId()}`);
  await ifExists(rename(folder, target));
  return target;
}
