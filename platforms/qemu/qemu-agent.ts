import { randomInt } from 'node:crypto';
import type { Duplex } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import { parseJson } from '../../host/documents.js';
import { GiltError, unless } from '../../host/errors.js';
import { lock } from '../../host/locks.js';
import { Queue } from '../../host/parallel.js';
import { MiB } from '../../host/units.js';
import { type Deadline, poll, within } from '../../host/waiting.js';
import { QEMU_AGENT_SOCKET } from './command-line.js';

/** A reply is one write, in base64, and Windows' driver refuses a write of more than 2 MiB. */
const MAX_FILE_BYTES = MiB;

/** Long enough for a guest that is rebooting. */
const ANSWER_TIMEOUT_MS = 300_000;
const THAW = 'guest-fsfreeze-thaw';
const GREETING_MS = 2000;
/** The socket takes one client, so a process gives it up when it is idle, and after a turn when it is not. */
const [IDLE_MS, TURN_MS, YIELD_MS] = [100, 1000, 60];

export type Patience = Partial<Omit<Deadline, 'what'>>;

/** What the client needs of its VM. */
interface Sockets {
  socketPath(name: string): string;
  connect(name: string): Promise<Duplex>;
  failIfDead(): Promise<void>;
  deathReport(): Promise<GiltError>;
}

/** A client of QEMU's own guest agent. */
export class QemuAgent {
  readonly #vm: Sockets;
  #session: Session | undefined;
  #idle: NodeJS.Timeout | undefined;
  readonly #queue = new Queue();

  constructor(vm: Sockets) {
    this.#vm = vm;
  }

  /** Waits for the agent to answer first. `args` may be a function, to be called only then. */
  call<T>(command: string, args: object | (() => object) = {}, patience: Patience = {}): Promise<T> {
    return this.#inTurn(patience, (session) => session.call(command, typeof args === 'function' ? args() : args));
  }

  /** For `guest-shutdown`, which gets no reply. */
  tell(command: string, patience: Patience): Promise<void> {
    return this.#inTurn(patience, (session) => session.send(command, {}));
  }

  /** Nothing when the file cannot be opened. Only its first `MAX_FILE_BYTES` are read. */
  readFile(path: string, patience: Patience = {}): Promise<Buffer | undefined> {
    return this.#inTurn(patience, async (session) => {
      const handle = await unless(session.call<number>('guest-file-open', { path, mode: 'rb' }), 'guest-failed');
      if (handle === undefined) return undefined;
      const read = await session
        .call<{ 'buf-b64'?: string }>('guest-file-read', { handle, count: MAX_FILE_BYTES })
        .finally(() => session.call('guest-file-close', { handle }));
      return Buffer.from(`${read?.['buf-b64'] ?? ''}`, 'base64');
    });
  }

  writeFile(path: string, content: Buffer, patience: Patience = {}): Promise<void> {
    return this.#inTurn(patience, async (session) => {
      const handle = await session.call('guest-file-open', { path, mode: 'wb' });
      await session
        .call('guest-file-write', { handle, 'buf-b64': content.toString('base64') })
        .finally(() => session.call('guest-file-close', { handle }));
    });
  }

  /** Starts a program as root or SYSTEM, with no desktop, and does not wait for it. */
  async start([path, ...arg]: string[], patience: Patience): Promise<void> {
    await this.call('guest-exec', { path, arg }, patience);
  }

  /** In one turn, so that other processes wait for the thaw instead of being refused. */
  whileFrozen(work: () => Promise<void>): Promise<void> {
    return this.#inTurn({}, async (session) => {
      await session.call('guest-fsfreeze-freeze', {});
      await work().finally(() => session.call(THAW, {}));
    });
  }

  async hangUp(): Promise<void> {
    await this.#queue.idle();
    this.#close();
  }

  #inTurn<T>({ timeoutMs = ANSWER_TIMEOUT_MS, signal }: Patience, work: (session: Session) => Promise<T>): Promise<T> {
    const deadline = { what: "QEMU's guest agent", timeoutMs, signal };
    const turn = this.#queue.run(async () => {
      signal?.throwIfAborted();
      clearTimeout(this.#idle);
      try {
        if (this.#session && !this.#session.goesOn) {
          this.#close();
          await sleep(YIELD_MS);
        }
        this.#session ??= await poll(deadline, () => Session.open(this.#vm, deadline));
        return await work(this.#session);
      } finally {
        this.#idle = setTimeout(() => this.#close(), IDLE_MS);
      }
    });
    return signal ? within({ ...deadline, timeoutMs: timeoutMs + ANSWER_TIMEOUT_MS }, turn) : turn;
  }

  #close(): void {
    clearTimeout(this.#idle);
    this.#session?.close();
    this.#session = undefined;
  }
}

/** One connection, with the lock that keeps other processes off the socket. */
class Session {
  readonly #vm: Sockets;
  readonly #socket: Duplex;
  readonly #lines: AsyncIterator<string>;
  readonly #openedAt = performance.now();

  private constructor(vm: Sockets, socket: Duplex) {
    this.#vm = vm;
    this.#socket = socket.on('error', () => {});
    this.#lines = linesOf(socket);
  }

  /** Nothing while the agent does not answer. */
  static async open(vm: Sockets, deadline: Deadline): Promise<Session | undefined> {
    await vm.failIfDead();
    const held = await lock(vm.socketPath(`${QEMU_AGENT_SOCKET}.lock`), deadline);
    const socket = await vm.connect(QEMU_AGENT_SOCKET).catch((error) => {
      held[Symbol.dispose]();
      throw error;
    });
    const session = new Session(
      vm,
      socket.once('close', () => held[Symbol.dispose]()),
    );
    return within({ ...deadline, timeoutMs: GREETING_MS }, session.#greet()).catch(() => void session.close());
  }

  get goesOn(): boolean {
    return !this.#socket.destroyed && performance.now() - this.#openedAt < TURN_MS;
  }

  send(command: string, args: object): Promise<void> {
    const line = `${JSON.stringify({ execute: command, arguments: args })}\n`;
    return new Promise((sent) => this.#socket.write(line, () => sent()));
  }

  async call<T>(command: string, args: object): Promise<T> {
    let reply = await this.#ask<T>(command, args);
    // This process has the lock, so whoever froze the guest has died.
    if (reply.error?.desc.includes('has been disabled')) {
      await this.#ask(THAW, {});
      reply = await this.#ask<T>(command, args);
    }
    if (reply.error) throw new GiltError('guest-failed', `The guest's agent refused ${command}: ${reply.error.desc}`);
    return reply.return;
  }

  close(): void {
    this.#socket.destroy();
  }

  async #ask<T>(command: string, args: object): Promise<{ return: T; error?: { desc: string } }> {
    const deadline = { what: `the guest to handle ${command}`, timeoutMs: ANSWER_TIMEOUT_MS };
    const answer = this.send(command, args).then(() => this.#nextLine());
    const line = await within(deadline, answer).catch((error) => {
      this.close();
      throw error;
    });
    return parseJson(line, "The guest agent's reply");
  }

  /** An earlier client may have left half a request or a reply behind. The byte FF makes the agent drop the former. */
  async #greet(): Promise<Session> {
    const id = randomInt(2 ** 30, 2 ** 31);
    this.#socket.write(Buffer.of(0xff));
    await this.send('guest-sync-delimited', { id });
    while (!(await this.#nextLine()).includes(`"return": ${id}}`));
    return this;
  }

  async #nextLine(): Promise<string> {
    const line = await this.#lines.next().catch(() => undefined);
    if (!line || line.done) throw await this.#vm.deathReport();
    return line.value;
  }
}

/** readline would let a guest fill this process's memory with one line. */
async function* linesOf(socket: Duplex): AsyncIterableIterator<string> {
  let pending = '';
  for await (const text of socket.setEncoding('utf8')) {
    const [first, ...others] = text.split('\n');
    const lines = [pending + first, ...others];
    pending = lines.pop();
    if (pending.length > 2 * MAX_FILE_BYTES) return;
    yield* lines;
  }
}
