import type { Socket } from 'node:net';
import { createInterface } from 'node:readline';
import { GiltError } from '../../host/errors.js';
import { Queue } from '../../host/parallel.js';
import { within } from '../../host/waiting.js';

interface Message {
  QMP?: unknown;
  return?: unknown;
  error?: { desc: string };
  event?: string;
  data?: { status?: string };
}

const TIMEOUT_MS = 120_000;

/** QEMU's control protocol. The socket takes one client, so use it only while starting a machine, or with its overlay's lock. */
export class Qmp implements Disposable {
  readonly #socket: Socket;
  readonly #lines: AsyncIterator<string>;
  readonly #onClosed: () => Promise<Error>;
  readonly #replies = new Queue();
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

  /** Sends it at once, also while earlier commands are unanswered. */
  execute(command: string, args: object = {}): Promise<unknown> {
    this.#socket.write(`${JSON.stringify({ execute: command, arguments: args })}\n`);
    return this.#replies.run(() => this.#reply(command));
  }

  /** For what only the human monitor can tell. */
  async ask(line: string): Promise<string> {
    return (await this.execute('human-monitor-command', { 'command-line': line })) as string;
  }

  /** Has QEMU write all that it holds back to the disks' files, as it does whenever it pauses. */
  async flush(): Promise<void> {
    // Both are sent first, so that the guest goes on even if this process does not.
    await Promise.all([this.execute('stop'), this.execute('cont')]);
  }

  /** Needs the migration capability `events`. */
  async migrationEnd(timeoutMs?: number): Promise<void> {
    const hasEnded = (): boolean => this.#migration === 'completed' || this.#migration === 'failed';
    if (!hasEnded()) await this.#readUntil("the machine's state", hasEnded, timeoutMs);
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

  async #reply(command: string): Promise<unknown> {
    const reply = await this.#readUntil(command, (message) => 'return' in message || 'error' in message);
    if (reply.error) throw new GiltError('program-failed', `QEMU refused ${command}: ${reply.error.desc}`);
    return reply.return;
  }

  #readUntil(what: string, isLast: (message: Message) => boolean, timeoutMs = TIMEOUT_MS): Promise<Message> {
    const read = async (): Promise<Message> => {
      for (;;) {
        const line = await this.#lines.next().catch(() => undefined);
        if (!line || line.done) throw await this.#onClosed();
        const message: Message = JSON.parse(line.value);
        if (message.event === 'MIGRATION') this.#migration = message.data?.status;
        if (isLast(message)) return message;
      }
    };
    return within({ what: `QEMU to handle ${what}`, timeoutMs }, read());
  }
}
