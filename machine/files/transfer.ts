import { posix } from 'node:path';
import type { CallOptions } from '../../host/progress.js';

export interface TransferOptions extends CallOptions {
  /** For the whole copy: one hour by default. */
  timeoutMs?: number;
}

export const TRANSFER_TIMEOUT_MS = 3_600_000;

export function asRoot({
  timeoutMs = TRANSFER_TIMEOUT_MS,
  signal,
}: TransferOptions): TransferOptions & { user: string } {
  return { user: 'root', timeoutMs, signal };
}

/** A relative path, or one that starts with `~`, is in the user's home. */
export function resolveGuestPath(home: string, path: string): string {
  return posix.resolve('/', home, path.replace(/^~(\/|$)/, './'));
}
