import { constants } from 'node:buffer';
import { type Readable, Writable } from 'node:stream';
import { GiltError } from '../host/errors.js';
import type { OnProgress } from '../host/progress.js';
import { formatSize, MiB } from '../host/units.js';
import { USER_PATTERN } from '../registry/settings.js';

export interface ExecOptions {
  /** The image's user by default. */
  user?: string;
  /** The folder in which it starts. The default is the image's WORKDIR for the image's user, or else the user's home, where a relative path begins too. */
  cwd?: string;
  env?: Record<string, string>;
  /** Kills the command and all that it started. Waiting for the machine counts too. There is no limit by default. */
  timeoutMs?: number;
  stdin?: Readable | Uint8Array | string;
  /** Output goes here as it comes, instead of into the result. The stream is not ended. */
  stdout?: Writable;
  stderr?: Writable;
  /** The most that the result may hold of each output: 512 MiB by default. */
  maxBytes?: number;
  signal?: AbortSignal;
}

export interface ExecResult {
  /** 128 plus the signal's number for a killed command, and 124 after a timeout. */
  exitCode: number;
  timedOut: boolean;
  stdout: Buffer;
  stderr: Buffer;
}

export interface CheckedOptions extends Omit<ExecOptions, 'stderr'> {
  onProgress?: OnProgress;
  /** Also kills what a successful command left running. */
  killLeftovers?: boolean;
  /** By this, `GuestSystem.kill` finds all that the command has started. */
  tag?: number;
}

export const TIMEOUT_EXIT_CODE = 124;
export const MAX_TIMEOUT_MS: number = 2 ** 31 - 1;
const SMALL_OUTPUT_BYTES = MiB;
const MAX_COLLECTED_BYTES = Math.min(512 * MiB, constants.MAX_LENGTH);

export function checkCommand(
  argv: string[],
  user: string,
  env: Record<string, string>,
  timeoutMs: number | undefined,
): void {
  const badName = Object.keys(env).find((name) => !/^[A-Za-z_]\w*$/.test(name));
  const problem = [
    (!Array.isArray(argv) || !argv[0]) && 'A command must be a list that starts with the program to run',
    !USER_PATTERN.test(user) && `${JSON.stringify(user)} is not a valid user name`,
    badName !== undefined && `${JSON.stringify(badName)} is not a valid name for an environment variable`,
    [argv, Object.values(env)].flat().some((text) => `${text}`.includes('\0')) &&
      'A command cannot contain a NUL character',
  ].find(Boolean);
  if (problem) throw new GiltError('usage', problem);
  checkTimeout(timeoutMs);
}

export function checkTimeout(timeoutMs: number | undefined): void {
  if (timeoutMs !== undefined && !(timeoutMs > 0 && timeoutMs <= MAX_TIMEOUT_MS))
    throw new GiltError('usage', 'A timeout must be above 0 and at most 24 days');
}

export class Collector extends Writable {
  readonly #chunks: Buffer[] = [];
  /** Large output is gathered here, since joining it would double it. Pages that it does not reach take no memory. */
  #whole: Buffer | undefined;
  readonly #maxBytes: number;
  #size = 0;

  constructor(maxBytes: number = MAX_COLLECTED_BYTES) {
    super();
    this.#maxBytes = Math.min(maxBytes, constants.MAX_LENGTH);
  }

  override _write(chunk: Buffer, _encoding: BufferEncoding, done: (error?: Error) => void): void {
    if (this.#size + chunk.length > this.#maxBytes) {
      const message = `The command wrote more than ${formatSize(this.#maxBytes)}`;
      done(
        new GiltError('too-large', message, {
          hint: 'To read more output than that, pass a stream as stdout or stderr.',
        }),
      );
      return;
    }
    if (!this.#whole && this.#size > SMALL_OUTPUT_BYTES) {
      this.#whole = Buffer.alloc(this.#maxBytes);
      Buffer.concat(this.#chunks.splice(0)).copy(this.#whole);
    }
    if (this.#whole) chunk.copy(this.#whole, this.#size);
    else this.#chunks.push(chunk);
    this.#size += chunk.length;
    done();
  }

  bytes(): Buffer {
    return this.#whole?.subarray(0, this.#size) ?? Buffer.concat(this.#chunks);
  }
}
