import { setTimeout as sleep } from 'node:timers/promises';
import type { z } from 'zod';
import { GiltError, messageOf } from '../../host/errors.js';
import { lastLines } from '../../host/output-lines.js';
import { inStep, notify } from '../../host/progress.js';
import { poll } from '../../host/waiting.js';
import type { Machine } from '../../machine/machine.js';
import { DEFAULT_DISPLAY, DEFAULT_SERVER, type Settings } from '../../registry/settings.js';
import { Chrome } from './chrome.js';
import { type COMMAND, Osworld, type VISIT, type WINDOW } from './operations.js';
import type { OsworldOptions } from './options.js';

type Command = z.output<typeof COMMAND>;
type Execution = Command & {
  stdout?: string;
  stderr?: string;
  until: { returncode?: number; stdout?: string; stderr?: string };
};

/** A step of an OSWorld task's `config`. The files of a download or an upload are in the guest already, at `waiting`. */
export type OsworldStep =
  | { type: 'download' | 'upload_file'; files: { waiting: string; path: string }[] }
  | ({ type: 'launch' } & Command)
  | ({ type: 'execute' | 'command' } & Execution)
  | { type: 'open'; path: string }
  | { type: 'sleep'; seconds: number }
  | ({ type: 'activate_window' | 'close_window' } & z.output<typeof WINDOW>)
  | { type: 'chrome_open_tabs'; urls_to_open: string[] }
  | { type: 'chrome_close_tabs'; urls_to_close: string[] }
  | { type: 'update_browse_history'; history: z.output<typeof VISIT>[] };

const UNTIL_TIMEOUT_MS = 600_000;
const RETRY_MS = 300;

export function applyStep(machine: Machine, step: OsworldStep, number: number, call: OsworldOptions): Promise<void> {
  return inStep(titleOf(step), call, () => perform(machine, step, call)).catch((error) => {
    if (!(error instanceof GiltError)) throw error;
    const { output, hint } = error;
    throw new GiltError('guest-failed', `Step ${number} (${step.type}) failed: ${messageOf(error)}`, { output, hint });
  });
}

async function perform(machine: Machine, step: OsworldStep, call: OsworldOptions): Promise<void> {
  const guest = new Osworld(machine, call.signal);
  switch (step.type) {
    case 'download':
    case 'upload_file':
      for (const { waiting, path } of step.files) await guest.move(waiting, path);
      return;
    case 'launch':
      return guest.launchAndWait(step);
    case 'open':
      return guest.open(step.path);
    case 'execute':
    case 'command':
      return execute(guest, step, (text) => fillIn(text, machine, call), call);
    case 'sleep':
      return sleep(step.seconds * 1000, undefined, { signal: call.signal });
    case 'activate_window':
    case 'close_window':
      if (await guest.window(step.type === 'close_window' ? 'close' : 'activate', step)) return;
      return notify(call, `Warning: there is no window "${step.window_name}".`);
    case 'chrome_open_tabs':
      return new Chrome(machine, call).open(step.urls_to_open);
    case 'chrome_close_tabs':
      return new Chrome(machine, call).close(step.urls_to_close);
    case 'update_browse_history':
      return guest.replaceBrowseHistory(step.history);
  }
}

/** As in OSWorld, a command that fails does not end the setup. */
async function execute(
  guest: Osworld,
  step: OsworldStep & Execution,
  filled: (text: string) => string,
  call: OsworldOptions,
): Promise<void> {
  const { signal } = call;
  const command = {
    ...step,
    command: typeof step.command === 'string' ? filled(step.command) : step.command.map(filled),
  };
  const isRepeated = Object.keys(step.until).length > 0;
  const result = await poll(
    { what: 'its "until" condition to be met', timeoutMs: UNTIL_TIMEOUT_MS, signal },
    async () => {
      const attempt = await guest.execute(command);
      const says = (stream: 'stdout' | 'stderr'): boolean =>
        step.until[stream] !== undefined && attempt[stream].includes(step.until[stream]);
      if (!isRepeated || attempt.exitCode === step.until.returncode || says('stdout') || says('stderr')) return attempt;
      return sleep(RETRY_MS, undefined, { signal });
    },
  );
  if (result.exitCode !== 0 && !isRepeated) {
    const complaint = lastLines(`${result.stderr}`).trim();
    notify(call, `Warning: ${titleOf(step)} exited with code ${result.exitCode}. ${complaint}`.trim());
  }
  for (const stream of ['stdout', 'stderr'] as const)
    if (step[stream]) await call.keepOutput?.(step[stream], result[stream]);
}

function fillIn(text: string, machine: Machine, { password }: OsworldOptions): string {
  const { display: { width, height } = DEFAULT_DISPLAY, server = DEFAULT_SERVER } = machine.settings as Settings;
  const values: Record<string, unknown> = {
    CLIENT_PASSWORD: password ?? server.password,
    SCREEN_WIDTH: width,
    SCREEN_HEIGHT: height,
    SCREEN_WIDTH_HALF: Math.floor(width / 2),
    SCREEN_HEIGHT_HALF: Math.floor(height / 2),
  };
  return text.replace(/\{([A-Z_]+)\}/g, (whole, name) => `${values[name] ?? whole}`);
}

function titleOf({ type, ...parameters }: OsworldStep): string {
  const fields: Record<string, unknown> = parameters;
  const first = fields.command ?? fields.window_name ?? Object.values(fields)[0];
  const subject = [first].flat().map((item) => {
    const { path, url } = item as { path?: string; url?: string };
    return path ?? url ?? item;
  });
  return `${type} ${subject.join(' ')}`.replace(/\s+/g, ' ').slice(0, 100);
}
