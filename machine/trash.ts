import { readdir, rm } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { unless } from '../host/errors.js';
import { ifExists } from '../host/files.js';
import { lock } from '../host/locks.js';
import { allOrFirstFailure } from '../host/parallel.js';
import type { Paths } from '../host/paths.js';
import { entriesOf } from '../host/sweep.js';
import type { Drivers } from './driver.js';
import { hasMachine } from './driver.js';

/** Ends the machines in one entry of the trash, then deletes it. If that fails the entry stays for another try. */
export async function deleteFromTrash(paths: Paths, drivers: Drivers, entry: string): Promise<void> {
  using _lock = await lock(paths.lock(`trash-${basename(entry)}`), {
    what: 'the trash to be emptied',
    timeoutMs: 600_000,
  });
  await destroyAndDelete(drivers, entry);
}

/**
 * Returns the failures: one stubborn entry must not keep the others. With `owner` it leaves the machines of others,
 * whose engine may hang, to the service.
 */
export async function emptyTrash(paths: Paths, drivers: Drivers, { owner = '' } = {}): Promise<unknown[]> {
  const empty = async ({ path }: { path: string }): Promise<void> => {
    const isOthers = !basename(path).startsWith(owner) && (await machineFolders(path)).some(hasMachine);
    if (!isOthers) await deleteFromTrash(paths, drivers, path);
  };
  const results = await Promise.allSettled((await entriesOf(paths.dataFolder('trash'))).map(empty));
  return results.flatMap((result) => (result.status === 'rejected' ? [result.reason] : []));
}

async function destroyAndDelete(drivers: Drivers, entry: string): Promise<void> {
  // A record that a power cut left unreadable is of a machine that the same cut ended.
  const destroying = (await machineFolders(entry)).map((folder) => unless(drivers.destroy(folder), 'bad-store'));
  await allOrFirstFailure(destroying);
  await rm(entry, { recursive: true, force: true });
}

/** A machine's folder is an entry itself, or lies directly inside an overlay's or a staging folder. */
async function machineFolders(entry: string): Promise<string[]> {
  return [entry, ...((await ifExists(readdir(entry))) ?? []).map((name) => join(entry, name))];
}
