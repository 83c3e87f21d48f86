import type { Hash } from 'node:crypto';

/** Loads node:crypto on first use: importing it takes a tenth of the time that `image list` may. */
export function sha256(): Hash {
  return process.getBuiltinModule('node:crypto').createHash('sha256');
}
