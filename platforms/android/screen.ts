import { EventEmitter, once } from 'node:events';
import { Duplex, PassThrough } from 'node:stream';
import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import type { Frame } from '../../desktop/canvas.js';
import { ByteReader } from '../../host/byte-reader.js';
import { GiltError } from '../../host/errors.js';
import { lastLines } from '../../host/output-lines.js';
import type { Machine } from '../../machine/machine.js';
import { Gestures, type Pointer } from './gestures.js';

// The numbers are from RFC 6143.
const VERSION = 'RFB 003.008\n';
const FROM_CLIENT = { pixelFormat: 0, encodings: 2, updateRequest: 3, key: 4, pointer: 5, cutText: 6 };
const ENCODING = { raw: 0, desktopSize: -223 };
/** Android's own order of red, green, blue and a spare byte. Both noVNC and gilt's client ask for just this. */
const PIXEL_FORMAT = Buffer.from([32, 24, 0, 1, 0, 255, 0, 255, 0, 255, 0, 8, 16, 0, 0, 0]);
const NAME = 'Android';

const MAX_SIDE = 8192;
const MAX_TEXT_BYTES = 1024 * 1024;
const POLL_MS = 150;
const TIMEOUT_MS = 60_000;
/** The width, height, format and colour space come before screencap's pixels. */
const HEADER_BYTES = 16;
const RGBA_FORMATS = [1, 2];

/** The rows that a client wants even if they have not changed. */
type Request = { top: number; bottom: number }[];

/** A VNC server for one client, over `screencap` and `input`. It reports a failure as the stream's error. */
export async function serveScreen(machine: Machine, pointer: Pointer): Promise<Duplex> {
  return new ScreenServer(machine, pointer, await captureScreen(machine)).stream;
}

class ScreenServer {
  readonly stream: Duplex;
  readonly #machine: Machine;
  readonly #pointer: Pointer;
  readonly #gestures: Gestures;
  readonly #reader: ByteReader;
  readonly #output = new PassThrough();
  readonly #work = new EventEmitter();
  readonly #closed = new AbortController();
  #request: Request | undefined;
  /** What the client has, which has no pixels before its first picture of that size. */
  #shown: Frame;

  constructor(machine: Machine, pointer: Pointer, { width, height }: Frame) {
    const input = new PassThrough();
    this.#machine = machine;
    this.#pointer = pointer;
    this.#gestures = new Gestures(pointer);
    this.#reader = new ByteReader(input);
    this.#shown = { width, height, pixels: Buffer.alloc(0) };
    pointer.size = [width, height];
    this.stream = Duplex.from({ writable: input, readable: this.#output });
    this.stream.on('error', () => {}).on('close', () => this.#closed.abort());
    Promise.all([this.#listen(), this.#act()]).catch((error) => this.stream.destroy(error));
  }

  /** It never waits for the guest, so that gestures are timed as they come. */
  async #listen(): Promise<void> {
    await this.#send(Buffer.from(VERSION));
    if (`${await this.#take(12)}` !== VERSION) throw unsupported('a version other than 3.8');
    await this.#send(Buffer.from([1, 1]));
    if ((await this.#take(1))[0] !== 1) throw unsupported('a password');
    await this.#send(Buffer.alloc(4));
    await this.#take(1);
    await this.#send(
      words(this.#shown.width, this.#shown.height),
      PIXEL_FORMAT,
      words(0, NAME.length),
      Buffer.from(NAME),
    );
    for (;;) {
      await this.#readMessage((await this.#take(1)).readUInt8());
      if (this.#request || this.#gestures.waiting.length > 0) this.#work.emit('more');
    }
  }

  async #readMessage(type: number): Promise<void> {
    if (type === FROM_CLIENT.pixelFormat) {
      if (PIXEL_FORMAT.compare(await this.#take(19), 3, 16, 0, 13) !== 0) throw unsupported('another pixel format');
    } else if (type === FROM_CLIENT.encodings) await this.#take((await this.#take(3)).readUInt16BE(1) * 4);
    else if (type === FROM_CLIENT.updateRequest) {
      const body = await this.#take(9);
      const top = body.readUInt16BE(3);
      this.#request ??= [];
      if (body[0] === 0) this.#request.push({ top, bottom: top + body.readUInt16BE(7) });
    } else if (type === FROM_CLIENT.key) {
      const body = await this.#take(7);
      this.#gestures.key(body.readUInt32BE(3), body[0] !== 0);
    } else if (type === FROM_CLIENT.pointer) {
      const body = await this.#take(5);
      this.#gestures.point([body.readUInt16BE(1), body.readUInt16BE(3)], body.readUInt8());
    } else if (type === FROM_CLIENT.cutText) {
      const length = (await this.#take(7)).readUInt32BE(3);
      if (length > MAX_TEXT_BYTES) throw unsupported(`room for a text of ${length} bytes`);
      await this.#take(length);
    } else throw unsupported(`message ${type}`);
  }

  /** Input goes first, so the answer to a request shows that all input before it has been taken. */
  async #act(): Promise<void> {
    const { signal } = this.#closed;
    for (;;) {
      // Requests that came together get one answer.
      await nextTurn(undefined, { signal });
      const injection = this.#gestures.waiting.shift();
      const request = this.#request;
      if (injection) await runInGuest(this.#machine, ['input', ...injection]);
      else if (!request) await once(this.#work, 'more', { signal });
      else {
        this.#request = undefined;
        if (await this.#update(request)) continue;
        this.#request ??= [];
        await sleep(POLL_MS, undefined, { signal });
      }
    }
  }

  /** Returns whether there was anything to send. */
  async #update(request: Request): Promise<boolean> {
    const [frame, shown] = [await captureScreen(this.#machine), this.#shown];
    const { width, height, pixels } = frame;
    if (width !== shown.width || height !== shown.height) {
      this.#shown = { width, height, pixels: Buffer.alloc(0) };
      this.#pointer.size = [width, height];
      await this.#send(words(0, 1, 0, 0, width, height, -1, ENCODING.desktopSize));
      return true;
    }
    const rowsOf = (all: Buffer, from: number, to: number): Buffer => all.subarray(from * width * 4, to * width * 4);
    const isDue = (row: number): boolean =>
      request.some(({ top, bottom }) => row >= top && row < bottom) ||
      !rowsOf(pixels, row, row + 1).equals(rowsOf(shown.pixels, row, row + 1));
    const bands: Buffer[][] = [];
    for (let row = 0; row < height; row++) {
      const top = row;
      while (row < height && isDue(row)) row++;
      if (row > top) bands.push([words(0, top, width, row - top, 0, ENCODING.raw), rowsOf(pixels, top, row)]);
    }
    this.#shown = frame;
    if (bands.length > 0) await this.#send(words(0, bands.length), ...bands.flat());
    return bands.length > 0;
  }

  async #take(length: number): Promise<Buffer> {
    const bytes = await this.#reader.take(length);
    if (bytes) return bytes;
    throw new GiltError('guest-failed', "The screen's client has left");
  }

  async #send(...parts: Buffer[]): Promise<void> {
    if (!this.#output.write(Buffer.concat(parts))) await once(this.#output, 'drain', { signal: this.#closed.signal });
  }
}

async function captureScreen(machine: Machine): Promise<Frame> {
  const bytes = await runInGuest(machine, ['screencap']);
  const [width = 0, height = 0, format = 0] =
    bytes.length < HEADER_BYTES ? [] : [0, 4, 8].map((at) => bytes.readUInt32LE(at));
  const pixels = bytes.subarray(HEADER_BYTES);
  const isSound = pixels.length > 0 && pixels.length === width * height * 4 && Math.max(width, height) <= MAX_SIDE;
  if (isSound && RGBA_FORMATS.includes(format)) return { width, height, pixels };
  throw new GiltError(
    'guest-failed',
    `screencap gave ${bytes.length} bytes for ${width}x${height} in format ${format}`,
  );
}

async function runInGuest(machine: Machine, argv: string[]): Promise<Buffer> {
  const { exitCode, timedOut, stdout, stderr } = await machine.exec(argv, { user: 'shell', timeoutMs: TIMEOUT_MS });
  // `input` answers a command that it lacks with a line of text, and may still exit with 0.
  const complaint = argv[0] === 'input' ? `${stderr}${stdout}` : exitCode === 0 ? '' : `${stderr}`;
  if (exitCode === 0 && !complaint) return stdout;
  const reason = timedOut ? 'it timed out' : lastLines(complaint).trim() || `it exited with code ${exitCode}`;
  throw new GiltError('guest-failed', `Android's ${argv.slice(0, 2).join(' ')} failed: ${reason}`);
}

/** Numbers of 16 bits, high byte first. */
function words(...values: number[]): Buffer {
  return Buffer.from(values.flatMap((value) => [(value >> 8) & 0xff, value & 0xff]));
}

function unsupported(what: string): GiltError {
  return new GiltError('unsupported', `A client of Android's screen asked for ${what}`);
}
