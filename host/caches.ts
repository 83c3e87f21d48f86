import { mkdirSync } from 'node:fs';
import { utimes } from 'node:fs/promises';
import { join } from 'node:path';
import { trySharedLock } from './locks.js';
import type { Paths } from './paths.js';
import { poll } from './waiting.js';

/** Held by whoever reads cached files, so that `prune` leaves them. */
export function useCaches(paths: Paths, signal?: AbortSignal): Promise<Disposable> {
  return poll({ what: 'gilt prune to finish', timeoutMs: 3_600_000, signal }, () => trySharedLock(lockFile(paths)));
}

/** Keeps every user out. Nothing while there is one. */
export function tryTakeCaches(paths: Paths): Promise<Disposable | undefined> {
  return trySharedLock(lockFile(paths), { exclusive: true });
}

/** `prune` goes by this time. Many file systems do not keep the time of the last read. */
export async function markUsed(file: string): Promise<void> {
  const now = new Date();
  await utimes(file, now, now).catch(() => {});
}

/** It lies with the caches, since several stores may share them. */
function lockFile(paths: Paths): string {
  mkdirSync(paths.cache, { recursive: true });
  return join(paths.cache, 'lock');
}
