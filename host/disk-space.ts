import { existsSync, statfsSync } from 'node:fs';
import { GiltError, hasCode, messageOf } from './errors.js';
import type { Paths } from './paths.js';
import { MiB } from './units.js';

const FULL_BELOW_BYTES = MiB;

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

export function freeBytes(folder: string): number {
  const { bavail, bfree, bsize } = statfsSync(folder);
  return (process.getuid?.() === 0 ? bfree : bavail) * bsize;
}
