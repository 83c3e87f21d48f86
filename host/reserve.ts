import { randomBytes } from 'node:crypto';
import { existsSync, statSync } from 'node:fs';
import { appendFile, truncate } from 'node:fs/promises';
import { join } from 'node:path';
import { freeBytes } from './disk-space.js';
import { ifExists } from './files.js';
import type { Paths } from './paths.js';
import { MiB } from './units.js';

const RESERVE_BYTES = 16 * MiB;
/** A running task may swallow what one command frees, so the reserve lasts for several. */
const PORTION_BYTES = 4 * MiB;

/** Sets some space aside, because freeing space takes some: for images.json, or for an engine's database. */
export async function keepReserve(paths: Paths): Promise<void> {
  for (const folder of disksOf(paths)) {
    const bytes = Math.min(RESERVE_BYTES - reservedIn(folder), freeBytes(folder) - PORTION_BYTES);
    // Zeros would take no room where files are compressed.
    if (bytes > 0) await appendFile(join(folder, 'reserve'), randomBytes(bytes)).catch(() => {});
  }
}

/** Call before work that frees space. `sparingly` is for work that programs repeat, and leaves half for the user. */
export async function spendReserve(paths: Paths, { sparingly = false } = {}): Promise<void> {
  for (const folder of disksOf(paths).filter((disk) => freeBytes(disk) < PORTION_BYTES)) {
    const rest = Math.max(0, reservedIn(folder) - PORTION_BYTES);
    if (!sparingly || rest >= RESERVE_BYTES / 2) await ifExists(truncate(join(folder, 'reserve'), rest));
  }
}

/** One of the store's folders for each file system that it is on. */
function disksOf({ state, data }: Paths): string[] {
  const folders = [state, data].filter((folder) => existsSync(folder));
  return [...new Map(folders.map((folder) => [statSync(folder).dev, folder])).values()];
}

function reservedIn(folder: string): number {
  return statSync(join(folder, 'reserve'), { throwIfNoEntry: false })?.size ?? 0;
}
