import { readFile, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { ifExists, readTail } from '../host/files.js';
import { NETWORK_LOG } from './network/uplink.js';

const STOP_REASON = 'stop-reason';
const MAX_NOTE_BYTES = 64 * 1024;

/** A guest's log, and after it what gilt has to say of the machine in `folder`. */
export async function withHostNotes(folder: string, log: string): Promise<string> {
  const [network, reason] = await Promise.all([
    readTail(join(folder, NETWORK_LOG), MAX_NOTE_BYTES),
    stopReason(folder),
  ]);
  // What the uplink itself says matters only once it has failed.
  const matters = (line: string): boolean =>
    line.startsWith('gilt: ') || (line !== '' && network.includes('uplink has ended'));
  const notes = [...network.split('\n').filter(matters), ...(reason ? [`gilt: ${reason}`] : [])];
  if (notes.length === 0) return log;
  return `${log}${log && !log.endsWith('\n') ? '\n' : ''}${notes.join('\n')}\n`;
}

/** Why gilt stopped the machine, if it did. */
export function stopReason(folder: string): Promise<string | undefined> {
  return ifExists(readFile(join(folder, STOP_REASON), 'utf8'));
}

export function setStopReason(folder: string, reason: string | undefined): Promise<void> {
  const file = join(folder, STOP_REASON);
  return reason === undefined ? rm(file, { force: true }) : writeFile(file, reason);
}
