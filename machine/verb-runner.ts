import { GiltError } from '../host/errors.js';
import { lastLines } from '../host/output-lines.js';
import { formatDuration, MiB } from '../host/units.js';
import type { ExecOptions, ExecResult } from './exec.js';
import type { Machine } from './machine.js';
import type { Verb } from './verbs.js';

export const MAX_VERB_BYTES: number = 64 * MiB;
/** Answers are taken apart in one go, while every other client of the service waits. */
const MAX_ANSWER_BYTES = 2 * MiB;
/** These may run long, and their output is passed on as it is. Other verbs would leave a file or a text half done if they were ended. */
const BULKY: Verb[] = ['run', 'read', 'get-clipboard'];
const TIMEOUT_MS = 300_000;

type Argument = string | number;

/** Runs verbs in one machine, which it attaches to on first use. */
export class VerbRunner {
  readonly #attach: () => Promise<Machine>;
  readonly #abandoned: AbortSignal | undefined;
  #machine: Promise<Machine> | undefined;

  /** `abandoned` says that nobody waits for the result any more. */
  constructor(attach: () => Promise<Machine>, abandoned?: AbortSignal) {
    this.#attach = attach;
    this.#abandoned = abandoned;
  }

  machine(): Promise<Machine> {
    this.#machine ??= this.#attach();
    return this.#machine;
  }

  async exec(verb: Verb, args: Argument[], options?: ExecOptions): Promise<ExecResult> {
    const machine = await this.machine();
    const limits = {
      maxBytes: BULKY.includes(verb) ? MAX_VERB_BYTES : MAX_ANSWER_BYTES,
      timeoutMs: TIMEOUT_MS,
      signal: BULKY.includes(verb) ? this.#abandoned : undefined,
    };
    return machine.exec(machine.system.command(verb, args.map(String)), { ...limits, ...options });
  }

  /** The output of a verb that must succeed. */
  async read(verb: Verb, args: Argument[] = [], stdin?: ExecOptions['stdin']): Promise<Buffer> {
    return outputOf(await this.exec(verb, args, { stdin }));
  }

  async line(verb: Verb, ...args: Argument[]): Promise<string> {
    return `${await this.read(verb, args)}`.replace(/\r?\n$/, '');
  }

  async numbers(verb: Verb, ...args: Argument[]): Promise<number[]> {
    return (await this.line(verb, ...args)).split(' ').map(Number);
  }
}

export function outputOf({ exitCode, timedOut, stdout, stderr }: ExecResult): Buffer {
  if (exitCode === 0) return stdout;
  const how = timedOut ? `timed out after ${formatDuration(TIMEOUT_MS)}` : `exited with code ${exitCode}`;
  throw new GiltError(
    'guest-failed',
    lastLines(`${stderr.subarray(-MAX_ANSWER_BYTES)}`).trim() || `The guest's program ${how}`,
  );
}
