import { appendFile, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { MAX_RECORD_BYTES } from '../host/capped-logs.js';
import { messageOf } from '../host/errors.js';
import { ifExists } from '../host/files.js';

/** In a machine's folder, so that it begins anew at each reset. */
export const ACTIONS_FILE = 'actions.jsonl';

const MAX_TEXT = 2000;
const MAX_ITEMS = 100;

export interface Action {
  /** A command of the computer-server protocol, a route of the gateway, or a call of the library. */
  action: string;
  params?: unknown;
  error?: string;
}

/** Does `work`, and notes it among the machine's actions. `errorOf` finds a failure in its result. */
export async function logged<T>(
  machineFolder: string,
  action: Action,
  work: () => Promise<T>,
  errorOf?: (result: T) => unknown,
): Promise<T> {
  const [startedAt, working] = [new Date(), work()];
  const error = await working.then(
    (result) => errorOf?.(result),
    (thrown) => thrown,
  );
  await logAction(machineFolder, startedAt, { ...action, error: error ? messageOf(error) : undefined });
  return working;
}

/** A file's content would swamp the log, so long values are cut. */
async function logAction(machineFolder: string, startedAt: Date, action: Action): Promise<void> {
  const entry = { at: startedAt.toISOString(), elapsed_ms: Date.now() - startedAt.getTime(), ...action };
  const line = JSON.stringify(entry, (_name, value) => {
    if (typeof value === 'string' && value.length > MAX_TEXT) return `${value.slice(0, MAX_TEXT)}…`;
    return Array.isArray(value) && value.length > MAX_ITEMS ? [...value.slice(0, MAX_ITEMS), '…'] : value;
  });
  // The action is done, and must not fail because a reset has taken the folder.
  await append(join(machineFolder, ACTIONS_FILE), `${line}\n`).catch(() => {});
}

async function append(file: string, line: string): Promise<void> {
  const room = MAX_RECORD_BYTES - ((await ifExists(stat(file)))?.size ?? 0);
  const last = `${JSON.stringify({ action: 'gilt', error: 'This log is full, so later actions are left out' })}\n`;
  if (room > 0) await appendFile(file, Buffer.byteLength(line) < room ? line : line + last);
}
