import { setTimeout as sleep } from 'node:timers/promises';
import { GiltError } from '../host/errors.js';
import { OutputLines } from '../host/output-lines.js';
import type { CallOptions } from '../host/progress.js';
import { formatDuration } from '../host/units.js';
import type { Settings } from '../registry/settings.js';
import type { Machine } from './machine.js';
import { shell } from './transport.js';

export const COMMAND_TIMEOUT_MS = 300_000;
const RETRY_MS = 100;

/** Waits for the golden's `ready` command to succeed, then runs its `warm` commands. */
export async function makeReady(machine: Machine, { ready, warm }: Settings, call: CallOptions): Promise<void> {
  if (ready) await waitForSuccess(machine, ready, call.signal);
  for (const command of warm) {
    await machine.mustRun(`The warm command \`${command}\``, shell(command), {
      ...call,
      timeoutMs: COMMAND_TIMEOUT_MS,
    });
  }
}

async function waitForSuccess(machine: Machine, command: string, signal: AbortSignal | undefined): Promise<void> {
  const deadline = performance.now() + COMMAND_TIMEOUT_MS;
  const output = new OutputLines();
  for (let left = COMMAND_TIMEOUT_MS; left > 0; left = deadline - performance.now()) {
    const { exitCode } = await machine.exec(shell(command), {
      stdout: output,
      stderr: output,
      timeoutMs: left,
      signal,
    });
    if (exitCode === 0) return;
    await sleep(RETRY_MS);
  }
  const said = output.tail().split('\n').at(-1);
  const log = new OutputLines();
  log.write(await machine.logs());
  throw new GiltError(
    'timeout',
    `The ready command \`${command}\` did not succeed within ${formatDuration(COMMAND_TIMEOUT_MS)}`,
    {
      output: `${log.tail()}\n${said}`.trim(),
    },
  );
}
