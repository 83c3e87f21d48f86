import { freemem, totalmem } from 'node:os';
import { ask } from './processes.js';
import { GiB } from './units.js';

/** What gilt leaves to the host, unless told otherwise. */
export const MEMORY_RESERVE: number = GiB;

/** The bytes that programs could still get, caches that the kernel can drop included. */
export function availableMemory(): number {
  // On macOS `freemem` leaves those caches out, and so is always close to nothing.
  return process.platform === 'darwin'
    ? (totalmem() * Number(ask('sysctl', '-n', 'kern.memorystatus_level'))) / 100
    : freemem();
}
