import type { Socket } from 'node:net';
import { createInterface } from 'node:readline';
import { GiltError } from '../../host/errors.js';
import { within } from '../../host/waiting.js';

interface Message {
  QMP?: unknown;
  return?: unknown;
  error?: { desc: string };
  event?: string;
  data?: { status?: string };
}

const TIMEOUT_MS = 120_000;

/** QEMU's control protocol. The socket takes one client, so only the process that starts a machine uses it. */
export class Qmp implements Disposable {
  readonly #socket: Socket;
  readonly #lines: AsyncIterator<string>;
  readonly #onClosed: () => Promise<Error>;
  #migration: string | undefined;

  constructor(socket: Socket, onClosed: () => Promise<Error>) {
    this.#socket = socket;
    this.#onClosed = onClosed;
    const lines = createInterface({ input: socket, crlfDelay: Infinity });
    // A reset connection is reported like one that was closed.
    lines.on('error', () => {});
    socket.on('error', () => {}).on('close', () => lines.close());
    this.#lines = lines[Symbol.asyncIterator]();
  }

  async execute(command: string, args: object = {}): Promise<unknown> {
    this.#socket.write(`${JSON.stringify({ execute: command, arguments: args })}\n`);
    const reply = await this.#readUntil(command, (message) => 'return' in message || 'error' in message);
    if (reply.error) throw new GiltError('program-failed', `QEMU refused ${command}: ${reply.error.desc}`);
    return reply.return;
  }

  /** Needs the migration capability `events`. */
  async migrationEnd(): Promise<void> {
    const hasEnded = (): boolean => this.#migration === 'completed' || this.#migration === 'failed';
    if (!hasEnded()) await this.#readUntil("the machine's state", hasEnded);
    if (this.#migration === 'completed') return;
    const { 'error-desc': reason = 'it gave no reason' } = (await this.execute('query-migrate')) as Record<
      string,
      string
    >;
    throw new GiltError('program-failed', `QEMU could not transfer the machine's state: ${reason}`);
  }

  [Symbol.dispose](): void {
    this.#socket.destroy();
  }

  #readUntil(what: string, isLast: (message: Message) => boolean): Promise<Message> {
    const read = async (): Promise<Message> => {
      for (;;) {
        const line = await this.#lines.next().catch(() => undefined);
        if (!line || line.done) throw await this.#onClosed();
        const message: Message = JSON.parse(line.value);
        if (message.event === 'MIGRATION') this.#migration = message.data?.status;
        if (isLast(message)) return message;
      }
    };
    return within({ what: `QEMU to handle ${what}`, timeoutMs: TIMEOUT_MS }, read());
  }
}
