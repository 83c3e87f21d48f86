import { once } from 'node:events';
import type { Socket } from 'node:net';
import type { Readable } from 'node:stream';
import { ByteReader } from '../../host/byte-reader.js';
import { GiltError } from '../../host/errors.js';
import { tryConnect } from '../../host/sockets.js';
import { within } from '../../host/waiting.js';
import type { GuestCommand } from '../../machine/transport.js';

export const ADB = { name: 'adb', purpose: 'reach into Android', apt: 'adb', brew: '--cask android-platform-tools' };
// gilt talks to its adb server directly. The adb program cannot tell its own failure from a command's, starts a
// server where none answers, and reaches a guest's port only through one that it opens on the host.
// The formats are in SERVICES.TXT and shell_protocol.h of adb's source.
const PACKET = { stdin: 0, stdout: 1, stderr: 2, exit: 3, closeStdin: 4 };
const MAX_REQUEST_BYTES = 0xffff;
const MAX_PACKET_BYTES = 1024 * 1024;
const REPLY_TIMEOUT_MS = 60_000;

/** The server said no, or went away. */
export class AdbError extends GiltError {
  constructor(reason: string) {
    super('guest-failed', `adb: ${reason}`);
  }
}

/** Sends each request in turn, and returns the connection to whatever the last one asked for. */
export async function openService(server: string, ...requests: string[]): Promise<Socket> {
  const socket = await tryConnect(server);
  if (!socket) throw new AdbError('its server does not answer');
  // The next read reports it.
  socket.on('error', () => {});
  try {
    for (const request of requests)
      await within({ what: 'adb to answer', timeoutMs: REPLY_TIMEOUT_MS }, ask(socket, request));
    return socket;
  } catch (error) {
    socket.destroy();
    throw error;
  }
}

/** For a request that the server itself answers, with one text. */
export async function query(server: string, request: string): Promise<string> {
  const socket = await openService(server, request);
  return within({ what: 'adb to answer', timeoutMs: REPLY_TIMEOUT_MS }, takeText(socket)).finally(() =>
    socket.destroy(),
  );
}

/** One word for Android's shell, whatever it holds. */
export function quote(text: string): string {
  return `'${text.replaceAll("'", "'\\''")}'`;
}

/** The request that runs a program with no terminal, and reports its two outputs and its exit code apart. */
export function shellService(argv: string[]): string {
  const request = `shell,v2,raw:exec ${argv.map(quote).join(' ')}`;
  if (Buffer.byteLength(request) <= MAX_REQUEST_BYTES) return request;
  throw new GiltError('too-large', 'adb takes a command of at most 64K, with its variables', {
    hint: 'Send long text as its input, or in a file.',
  });
}

/** Carries a command's streams over a connection to `shellService`. Returns nothing if that ends before the command. */
export async function relayShell(socket: Socket, command: GuestCommand): Promise<number | undefined> {
  const ended = new AbortController();
  const signal = AbortSignal.any([command.signal, ended.signal]);
  signal.addEventListener('abort', () => socket.destroy());
  // A failure of the input is its owner's to report, and a command may end without reading it.
  feed(socket, command.stdin, signal).catch(() => {});
  try {
    signal.throwIfAborted();
    const reader = new ByteReader(socket);
    const take = (length: number): Promise<Buffer | undefined> => reader.take(length).catch(() => undefined);
    for (let header = await take(5); header; header = await take(5)) {
      const [id, length] = [header.readUInt8(), header.readUInt32LE(1)];
      if (length > MAX_PACKET_BYTES) throw new AdbError(`the guest sent a packet of ${length} bytes`);
      const data = await take(length);
      if (!data) break;
      if (id === PACKET.exit) return data[0];
      const output = id === PACKET.stdout ? command.stdout : command.stderr;
      if (!output.write(data)) await once(output, 'drain', { signal });
    }
    signal.throwIfAborted();
    return undefined;
  } finally {
    ended.abort();
    socket.destroy();
  }
}

async function feed(socket: Socket, stdin: Readable | undefined, signal: AbortSignal): Promise<void> {
  const send = (id: number, data: Buffer): boolean => {
    const header = Buffer.from([id, 0, 0, 0, 0]);
    header.writeUInt32LE(data.length, 1);
    return socket.write(Buffer.concat([header, data]));
  };
  const close = (): boolean => send(PACKET.closeStdin, Buffer.alloc(0));
  if (!stdin || stdin.readableEnded) return void close();
  // Unlike a pipeline, this leaves the input open for its owner.
  const onData = (chunk: Buffer | string): unknown => send(PACKET.stdin, Buffer.from(chunk)) || stdin.pause();
  socket.on('drain', () => signal.aborted || stdin.resume());
  try {
    await once(stdin.on('data', onData).resume(), 'end', { signal });
    close();
  } finally {
    stdin.off('data', onData).pause();
  }
}

async function ask(socket: Socket, request: string): Promise<void> {
  socket.write(Buffer.byteLength(request).toString(16).padStart(4, '0') + request);
  if ((await take(socket, 4)) !== 'OKAY') throw new AdbError(await takeText(socket));
}

async function takeText(socket: Socket): Promise<string> {
  const length = Number.parseInt(await take(socket, 4), 16);
  return length > 0 ? take(socket, length) : '';
}

/** Reads no further than asked, so that the socket can be handed on. */
async function take(socket: Socket, length: number): Promise<string> {
  for (;;) {
    const bytes: Buffer | null = socket.read(length);
    if (bytes?.length === length) return bytes.toString();
    if (bytes || socket.destroyed) throw new AdbError('the connection closed');
    await new Promise<void>((resolve) => {
      const wake = (): void => void (socket.off('readable', wake).off('close', wake) && resolve());
      socket.on('readable', wake).on('close', wake);
    });
  }
}
