import { GiltError } from '../host/errors.js';
import { type CallOptions, inStep } from '../host/progress.js';
import { poll } from '../host/waiting.js';
import { withInterpreter } from '../machine/interpreter.js';
import type { Machine } from '../machine/machine.js';
import { waitForAddress } from '../machine/readiness.js';
import { taskEnv } from '../machine/variables.js';
import { x11Command } from '../machine/x11.js';
import type { Opening, Program } from '../registry/settings.js';
import { Desktop } from './desktop.js';
import type { OsworldOptions } from './osworld/options.js';
import type { OsworldStep } from './osworld/steps.js';
import { Screens } from './screens.js';

const [TIMEOUT_MS, EMULATED_TIMEOUT_MS] = [120_000, 600_000];
/** The guest's own deadline comes first, since it can say which windows there are. */
const GRACE_MS = 60_000;
/** All that `open` starts carries this tag. It lies below those of other commands. */
const OPEN_TAG = 2 ** 40 - 1;
/** A later wait leaves out the programs that an earlier one found never to rest. */
const SETTLE_ROUNDS = 3;
/** Emulated, a large app works for longer than the usual wait before it draws its window, and would pass for one that never rests. */
const EMULATED_FIRST_ROUND_MS = 180_000;

/** Opens the programs in turn, so that their windows always lie in the same order, and waits for the screen to settle. */
export async function openAll(machine: Machine, openings: Opening[], call: OsworldOptions): Promise<void> {
  using screens = new Screens();
  const desktop = new Desktop({ id: 'opening', attach: async () => machine }, screens, call.signal);
  for (const opening of openings) {
    if ('run' in opening) await openProgram(machine, desktop, opening, call);
    else
      await (await import('./osworld/steps.js')).applyStep(
        machine,
        opening.osworld as OsworldStep,
        opening.number,
        call,
      );
  }
  if (!machine.settings.display) return;
  if (await desktop.settle(machine.transport.isEmulated ? EMULATED_FIRST_ROUND_MS : undefined)) return;
  for (let round = 2; round <= SETTLE_ROUNDS; round++) if (await desktop.settle()) return;
}

/** Kills what `open` has started. */
export function closeAll(machine: Machine, call: CallOptions): Promise<void> {
  const options = { user: 'root', timeoutMs: TIMEOUT_MS, signal: call.signal };
  return machine.mustRun("Closing the task's programs", machine.system.kill(OPEN_TAG), options);
}

function openProgram(machine: Machine, desktop: Desktop, program: Program, call: CallOptions): Promise<void> {
  const { run, window, port, user, env } = program;
  const { timeoutMs = machine.transport.isEmulated ? EMULATED_TIMEOUT_MS : TIMEOUT_MS } = program;
  const [line, { signal }] = [run.trim().split('\n')[0], call];
  return inStep(`open: ${line}`, call, async () => {
    if (window !== undefined && !machine.settings.display)
      throw new GiltError('unsupported', `The image has no screen, so \`${line}\` cannot open a window`);
    const { isLinux } = machine.system;
    const argv = isLinux
      ? x11Command(
          ['open.pl'],
          '--',
          withInterpreter(run),
          window ?? '',
          `${port ?? ''}`,
          `${Math.ceil(timeoutMs / 1000)}`,
        )
      : machine.system.command('launch-line', [run]);
    await machine.mustRun(`Opening \`${line}\``, argv, {
      user,
      env: env && taskEnv(machine.settings, env),
      signal,
      tag: OPEN_TAG,
      timeoutMs: timeoutMs + GRACE_MS,
    });
    if (isLinux) return;
    if (port) await waitForAddress(machine, `tcp://localhost:${port}`, signal);
    const deadline = { what: `a window with "${window}" in its title`, timeoutMs, signal, minPauseMs: 250 };
    if (window) await poll(deadline, async () => (await desktop.windows.titled(window)).length > 0);
  });
}
