import { constants } from 'node:buffer';
import { type Readable, Writable } from 'node:stream';
import { GiltError } from '../host/errors.js';
import type { OnProgress } from '../host/progress.js';
import { formatSize, MiB } from '../host/units.js';

export interface ExecOptions {
  /** The image's user by default. The command starts in this user's home. */
  user?: string;
  env?: Record<string, string>;
  /** Kills the command and all that it started. There is no limit by default. */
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
}

const MAX_TIMEOUT_MS = 2 ** 31 - 1;
const MAX_COLLECTED_BYTES = Math.min(512 * MiB, constants.MAX_LENGTH);

export function checkCommand(
  argv: string[],
  user: string,
  env: Record<string, string>,
  timeoutMs: number | undefined,
): void {
  const badName = Object.keys(env).find((name) => !/^[A-Za-z_]\w*$/.test(name));
  const problem = [
    (!Array.isArray(argv) || !argv[0]) && 'A command is a list that starts with the program to run',
    !/^[A-Za-z_][\w.-]*\$?$/.test(user) && `${JSON.stringify(user)} is not a user name`,
    badName !== undefined && `${JSON.stringify(badName)} is not a name for an environment variable`,
    [argv, Object.values(env)].flat().some((text) => `${text}`.includes('\0')) &&
      'A command cannot hold a NUL character',
    timeoutMs !== undefined &&
      !(timeoutMs > 0 && timeoutMs <= MAX_TIMEOUT_MS) &&
      'A timeout must be above 0 and at most 24 days',
  ].find(Boolean);
  if (problem) throw new GiltError('usage', problem);
}

export class Collector extends Writable {
  readonly #chunks: Buffer[] = [];
  readonly #maxBytes: number;
  #size = 0;

  constructor(maxBytes: number = MAX_COLLECTED_BYTES) {
    super();
    this.#maxBytes = maxBytes;
  }

  override _write(chunk: Buffer, _encoding: BufferEncoding, done: (error?: Error) => void): void {
    this.#size += chunk.length;
    if (this.#size > this.#maxBytes) {
      const message = `The command wrote more than ${formatSize(this.#maxBytes)}`;
      done(new GiltError('too-large', message, { hint: 'Pass a stream as stdout or stderr.' }));
      return;
    }
    this.#chunks.push(chunk);
    done();
  }

  bytes(): Buffer {
    return Buffer.concat(this.#chunks);
  }
}
