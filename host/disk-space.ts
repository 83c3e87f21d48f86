import { randomBytes } from 'node:crypto';
import { existsSync, statfsSync, statSync } from 'node:fs';
import { appendFile, truncate } from 'node:fs/promises';
import { join } from 'node:path';
import { GiltError, hasCode, messageOf } from './errors.js';
import { ifExists } from './files.js';
import type { Paths } from './paths.js';
import { MiB } from './units.js';

const RESERVE_BYTES = 16 * MiB;
/** A running task may swallow what one command frees, so the reserve lasts for several. */
const PORTION_BYTES = 4 * MiB;
const FULL_BELOW_BYTES = MiB;

/** Sets some space aside, because freeing space takes some: for images.json, or for an engine's database. */
export async function keepReserve(paths: Paths): Promise<void> {
  for (const folder of disksOf(paths)) {
    const lacking = RESERVE_BYTES - reservedIn(folder);
    if (lacking <= 0 || freeBytes(folder) < lacking + RESERVE_BYTES) continue;
    // Zeros would take no room where files are compressed.
    await appendFile(join(folder, 'reserve'), randomBytes(lacking)).catch(() => {});
  }
}

/** Call before work that frees space. */
export async function spendReserve(paths: Paths): Promise<void> {
  for (const folder of disksOf(paths).filter((disk) => freeBytes(disk) < PORTION_BYTES))
    await ifExists(truncate(join(folder, 'reserve'), Math.max(0, reservedIn(folder) - PORTION_BYTES)));
}

export function isDiskFull(paths: Paths): boolean {
  return existsSync(paths.data) && freeBytes(paths.data) < FULL_BELOW_BYTES;
}

export function isOutOfSpace(error: unknown): boolean {
  if (hasCode(error, 'ENOSPC', 'EDQUOT', 'disk-full')) return true;
  if (!(error instanceof GiltError)) return false;
  // A guest that says so means its own disk.
  const isHosts = hasCode(error, 'engine', 'program-failed');
  return (isHosts && /no space left on device/i.test(`${error.message}\n${error.output}`)) || isOutOfSpace(error.cause);
}

/** `error` itself, unless a full disk is behind it. */
export function explainFullDisk(paths: Paths, error: unknown): unknown {
  const mayBeRelated = hasCode(error, 'machine-died', 'guest-failed', 'engine', 'program-failed', 'timeout');
  return isOutOfSpace(error) || (mayBeRelated && isDiskFull(paths)) ? diskFull(paths, error) : error;
}

export function diskFull({ data }: Paths, cause: unknown): GiltError {
  if (cause instanceof GiltError && cause.code === 'disk-full') return cause;
  return new GiltError('disk-full', `The host's disk is full: ${messageOf(cause)}`, {
    cause,
    output: cause instanceof GiltError ? cause.output : undefined,
    hint: `gilt's files are in ${data}. Free space with gilt prune, gilt image delete or gilt overlay remove.`,
  });
}

/** One of the store's folders for each file system that it is on. */
function disksOf({ state, data }: Paths): string[] {
  const folders = [state, data].filter((folder) => existsSync(folder));
  return [...new Map(folders.map((folder) => [statSync(folder).dev, folder])).values()];
}

function reservedIn(folder: string): number {
  return statSync(join(folder, 'reserve'), { throwIfNoEntry: false })?.size ?? 0;
}

function freeBytes(folder: string): number {
  const { bavail, bfree, bsize } = statfsSync(folder);
  return (process.getuid?.() === 0 ? bfree : bavail) * bsize;
}
