import { lstat, readdir, rm } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { unless } from '../host/errors.js';
import { ifExists } from '../host/files.js';
import { lock } from '../host/locks.js';
import type { Paths } from '../host/paths.js';
import type { Drivers } from './driver.js';

/** Ends the machines in one entry of the trash, then deletes it. If that fails the entry stays for another try. */
export async function deleteFromTrash(paths: Paths, drivers: Drivers, entry: string): Promise<void> {
  using _lock = await lock(paths.lock(`trash-${basename(entry)}`), {
    what: 'the trash to be emptied',
    timeoutMs: 600_000,
  });
  await destroyAndDelete(drivers, entry);
}

/** Returns the failures: one stubborn entry must not keep the others. */
export async function emptyTrash(paths: Paths, drivers: Drivers, { minAgeMs = 0 } = {}): Promise<unknown[]> {
  const trash = paths.dataFolder('trash');
  const failures: unknown[] = [];
  for (const name of await readdir(trash)) {
    // The move to the trash set the change time.
    const movedAt = (await ifExists(lstat(join(trash, name))))?.ctimeMs ?? 0;
    if (Math.abs(Date.now() - movedAt) < minAgeMs) continue;
    await deleteFromTrash(paths, drivers, join(trash, name)).catch((error) => failures.push(error));
  }
  return failures;
}

/** A machine's folder is an entry itself, or lies directly inside an overlay's or a staging folder. */
async function destroyAndDelete(drivers: Drivers, entry: string): Promise<void> {
  const children = (await ifExists(readdir(entry))) ?? [];
  for (const folder of [entry, ...children.map((name) => join(entry, name))]) {
    // A record that a power cut left unreadable is of a machine that the same cut ended.
    await unless(drivers.destroy(folder), 'bad-store');
  }
  await rm(entry, { recursive: true, force: true });
}
