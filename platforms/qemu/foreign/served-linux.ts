import { randomBytes } from 'node:crypto';
import type { Readable } from 'node:stream';
import { join } from 'shlex';
import { randomId } from '../../../host/files.js';
import { MiB } from '../../../host/units.js';
import { whileRefused } from '../../../machine/guest-http.js';
import { type GuestCommand, guestScript } from '../../../machine/transport.js';
import { envList } from '../../../registry/golden.js';
import type { ServerClient } from './servers.js';

/** computer-server takes requests of 10 MB. */
const PIECE_BYTES = 4 * MiB;
const SILENCE_TIMEOUT_MS = 300_000;

/** Commands in a Linux guest, as files that guest/commands/served.sh acts on. */
export class ServedLinux {
  readonly #server: ServerClient;
  readonly #password: string;

  constructor(server: ServerClient, password: string) {
    this.#server = server;
    this.#password = password;
  }

  async run({ argv, user, env, tag, stdin, stdout, stderr, signal }: GuestCommand): Promise<number> {
    const job = newJob();
    // The shell in between keeps env from taking a program's name for a variable.
    const words = [user, `${tag}`, ...envList(env), '/bin/sh', '-c', 'exec "$@"', 'sh', ...argv];
    const outputs = [stdout, stderr].map((sink) => ({ sink, offset: 0 }));
    try {
      if (stdin) await this.#sendInput(job, stdin, signal);
      await this.#server.writeFile(`${job}.sh`, Buffer.from(`set -- ${join(words)}\n`));
      for (let verb = 'start'; ; verb = 'follow') {
        const args = [...outputs.map(({ offset }) => offset), PIECE_BYTES];
        const ask = (): Promise<string> => this.#ask(verb, job, args, signal);
        // A guest that is busy misses a connection. Only the start must not be repeated.
        const deadline = { what: "the guest's server", timeoutMs: SILENCE_TIMEOUT_MS, signal };
        const [exitCode, ...pieces] = (await (verb === 'start' ? ask() : whileRefused(deadline, ask))).split('\n');
        for (const [index, output] of outputs.entries()) {
          const piece = Buffer.from(pieces[index] ?? '', 'base64');
          output.offset += piece.length;
          if (piece.length > 0) await new Promise((written) => output.sink.write(piece, written));
        }
        if (exitCode) return Number(exitCode);
      }
    } catch (error) {
      await this.#ask('forget', job, [], AbortSignal.timeout(10_000)).catch(() => {});
      throw error;
    }
  }

  /** Sets the clock, and gives the guest a random stream of its own. */
  async wake(signal: AbortSignal | undefined): Promise<void> {
    await this.#ask('wake', newJob(), [Date.now(), randomBytes(32).toString('hex')], signal);
  }

  #ask(verb: string, job: string, args: (string | number)[], signal: AbortSignal | undefined): Promise<string> {
    const script = guestScript('served.sh');
    const line = join([
      '/bin/sh',
      '-c',
      'exec /bin/sh -c "$0" "$0" "$@"',
      script,
      verb,
      this.#password,
      job,
      ...args.map(String),
    ]);
    return this.#server.shell(line, signal);
  }

  /** All of it goes in before the command starts. */
  async #sendInput(job: string, stdin: Readable, signal: AbortSignal): Promise<void> {
    let [count, size, chunks] = [0, 0, [] as Buffer[]];
    const flush = async (): Promise<void> => {
      await this.#server.writeFile(`${job}.in.${`${count++}`.padStart(8, '0')}`, Buffer.concat(chunks));
      [size, chunks] = [0, []];
    };
    for await (const chunk of stdin) {
      const bytes = Buffer.from(chunk);
      for (let offset = 0; offset < bytes.length; offset += MiB) {
        signal.throwIfAborted();
        const part = bytes.subarray(offset, offset + MiB);
        chunks.push(part);
        size += part.length;
        if (size >= PIECE_BYTES) await flush();
      }
    }
    if (size > 0) await flush();
  }
}

function newJob(): string {
  return `/tmp/.gilt-${randomId()}`;
}
