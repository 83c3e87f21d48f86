import { GiltError, messageOf } from '../../host/errors.js';
import { lastLines } from '../../host/output-lines.js';
import { formatDuration, MiB } from '../../host/units.js';
import { type Action, logAction } from '../../overlays/actions.js';
import { despiteClosingWindows } from '../../overlays/closing-windows.js';
import type { Frame } from '../../overlays/display/client.js';
import type { Input } from '../../overlays/display/input.js';
import type { Verb } from '../../overlays/guest-system.js';
import type { ExecOptions, ExecResult, Machine } from '../../overlays/machine.js';
import type { Screens } from '../screens.js';
import type { Instance, Subject } from './subject.js';

export const MAX_REPLY_BYTES: number = 64 * MiB;
const VERB_TIMEOUT_MS = 300_000;

/** One machine of an overlay, as a command uses it. A reset in the middle fails the command instead of moving it. */
export class Desktop {
  readonly osType: Subject['osType'];
  readonly #instance: Instance;
  readonly #screens: Screens;

  constructor(osType: Subject['osType'], instance: Instance, screens: Screens) {
    this.osType = osType;
    this.#instance = instance;
    this.#screens = screens;
  }

  capture(): Promise<Frame> {
    return this.#screens.capture(this.#instance.id, () => this.machine());
  }

  /** Resolves once the display has taken all that `gesture` sent. */
  async act(gesture: (input: Input) => Promise<void>): Promise<void> {
    const { input } = await this.#screens.of(this.#instance.id, () => this.machine());
    await input.inTurn(() => gesture(input));
  }

  machine(): Promise<Machine> {
    return this.#instance.machine();
  }

  takesCommands(): Promise<boolean> {
    return this.#instance.takesCommands();
  }

  /** Does `work`, and notes it among the machine's actions. `errorOf` finds a failure in its result. */
  async logged<T>(action: Action, work: () => Promise<T>, errorOf?: (result: T) => unknown): Promise<T> {
    const startedAt = new Date();
    let error: unknown;
    try {
      const result = await work();
      error = errorOf?.(result);
      return result;
    } catch (thrown) {
      error = thrown;
      throw thrown;
    } finally {
      await logAction(this.#instance.folder, startedAt, { ...action, error: error ? messageOf(error) : undefined });
    }
  }

  async exec(verb: Verb, args: (string | number)[], options: ExecOptions): Promise<ExecResult> {
    const machine = await this.machine();
    return machine.exec(machine.system.command(verb, args.map(String)), { maxBytes: MAX_REPLY_BYTES, ...options });
  }

  /** The output of a verb that must succeed. */
  async read(verb: Verb, args: (string | number)[] = [], stdin?: Buffer | string): Promise<Buffer> {
    const run = (): Promise<ExecResult> => this.exec(verb, args, { stdin, timeoutMs: VERB_TIMEOUT_MS });
    const { exitCode, timedOut, stdout, stderr } = await (verb === 'windows' ? despiteClosingWindows(run) : run());
    if (exitCode === 0) return stdout;
    const how = timedOut ? `timed out after ${formatDuration(VERB_TIMEOUT_MS)}` : `exited with code ${exitCode}`;
    throw new GiltError('guest-failed', lastLines(`${stderr}`).trim() || `The guest's program ${how}`);
  }

  async line(verb: Verb, ...args: (string | number)[]): Promise<string> {
    return `${await this.read(verb, args)}`.replace(/\r?\n$/, '');
  }

  async numbers(verb: Verb, ...args: (string | number)[]): Promise<number[]> {
    return (await this.line(verb, ...args)).split(' ').map(Number);
  }
}
