import type { Duplex } from 'node:stream';
import { GiltError } from '../../host/errors.js';
import { within } from '../../host/waiting.js';
import { ByteReader } from '../byte-reader.js';

export interface Frame {
  width: number;
  height: number;
  /** Red, green, blue and an unused byte for each pixel, row by row. */
  pixels: Buffer;
}

// The numbers are from RFC 6143.
const SECURITY_NONE = 1;
const TO_SERVER = { pixelFormat: 0, encodings: 2, updateRequest: 3, key: 4, pointer: 5 };
const FROM_SERVER = { update: 0, bell: 2, cutText: 3 };
const ENCODING = { raw: 0, desktopSize: -223 };
/** 32 bits, depth 24, little-endian, true colour, 255 levels each, red in the lowest byte. */
const PIXEL_FORMAT = [32, 24, 0, 1, 0, 255, 0, 255, 0, 255, 0, 8, 16, 0, 0, 0];

/** The server is the guest's, so the sizes that it states are capped. */
const MAX_SIDE = 8192;
const MAX_TEXT_BYTES = 16 * 1024 * 1024;
const TIMEOUT_MS = 60_000;

/** A VNC client: the screen, mouse and keyboard of a machine. */
export class DisplayClient implements Disposable {
  readonly #stream: Duplex;
  readonly #reader: ByteReader;
  #frame: Frame = { width: 0, height: 0, pixels: Buffer.alloc(0) };
  #lastCapture: Promise<unknown> = Promise.resolve();

  private constructor(stream: Duplex) {
    this.#stream = stream;
    this.#reader = new ByteReader(stream);
    // The next read reports it.
    stream.on('error', () => {});
  }

  static async open(stream: Duplex): Promise<DisplayClient> {
    const client = new DisplayClient(stream);
    await client.#orClose('the screen to answer', client.#handshake());
    return client;
  }

  /** The whole screen as it is now. */
  capture(): Promise<Frame> {
    const capture = this.#lastCapture.then(() => this.#orClose('a screenshot', this.#capture()));
    this.#lastCapture = capture.catch(() => {});
    return capture;
  }

  /** Moves the pointer. Bit 0 of `buttons` holds the left button down, bit 1 the middle and bit 2 the right. */
  pointer(x: number, y: number, buttons = 0): void {
    this.#send(TO_SERVER.pointer, buttons, ...bigEndian(x, 2), ...bigEndian(y, 2));
  }

  key(keysym: number, down: boolean): void {
    this.#send(TO_SERVER.key, Number(down), 0, 0, ...bigEndian(keysym, 4));
  }

  [Symbol.dispose](): void {
    this.#stream.destroy();
  }

  async #handshake(): Promise<void> {
    if (!/^RFB 003\.\d{3}\n$/.test((await this.#take(12)).toString())) throw protocolError('it is not a VNC server');
    this.#stream.write('RFB 003.008\n');
    const offered = await this.#take((await this.#take(1)).readUInt8());
    if (!offered.includes(SECURITY_NONE)) throw protocolError('it asks for a password');
    this.#send(SECURITY_NONE);
    if ((await this.#take(4)).readUInt32BE() !== 0) throw protocolError('it refused the connection');
    const shared = 1;
    this.#send(shared);
    const init = await this.#take(24);
    this.#resize(init.readUInt16BE(0), init.readUInt16BE(2));
    await this.#skipText(init.readUInt32BE(20));
    this.#send(TO_SERVER.pixelFormat, 0, 0, 0, ...PIXEL_FORMAT);
    const encodings = Object.values(ENCODING);
    this.#send(
      TO_SERVER.encodings,
      0,
      ...bigEndian(encodings.length, 2),
      ...encodings.flatMap((id) => bigEndian(id, 4)),
    );
  }

  async #capture(): Promise<Frame> {
    for (;;) {
      const requested = this.#frame;
      const { width, height } = requested;
      this.#send(TO_SERVER.updateRequest, 0, 0, 0, 0, 0, ...bigEndian(width, 2), ...bigEndian(height, 2));
      let covered = 0;
      while (covered < width * height && this.#frame === requested) covered += await this.#readMessage();
      if (this.#frame === requested) return { width, height, pixels: Buffer.from(requested.pixels) };
    }
  }

  /** Returns how many pixels the message drew. */
  async #readMessage(): Promise<number> {
    const type = (await this.#take(1)).readUInt8();
    let drawn = 0;
    if (type === FROM_SERVER.update) {
      for (let left = (await this.#take(3)).readUInt16BE(1); left > 0; left--) drawn += await this.#readRectangle();
    } else if (type === FROM_SERVER.cutText) await this.#skipText((await this.#take(7)).readUInt32BE(3));
    else if (type !== FROM_SERVER.bell) throw protocolError(`it sent a message of type ${type}`);
    return drawn;
  }

  async #readRectangle(): Promise<number> {
    const header = await this.#take(12);
    const [x = 0, y = 0, width = 0, height = 0] = [0, 2, 4, 6].map((offset) => header.readUInt16BE(offset));
    const encoding = header.readInt32BE(8);
    if (encoding === ENCODING.desktopSize) {
      this.#resize(width, height);
      return 0;
    }
    const frame = this.#frame;
    if (encoding !== ENCODING.raw) throw protocolError(`it used encoding ${encoding}`);
    if (x + width > frame.width || y + height > frame.height) throw protocolError('it drew outside the screen');
    const data = await this.#take(width * height * 4);
    for (let row = 0; row < height; row++) {
      data.copy(frame.pixels, ((y + row) * frame.width + x) * 4, row * width * 4, (row + 1) * width * 4);
    }
    return width * height;
  }

  #resize(width: number, height: number): void {
    if (width > MAX_SIDE || height > MAX_SIDE) throw protocolError(`it is ${width}x${height}, past ${MAX_SIDE} a side`);
    this.#frame = { width, height, pixels: Buffer.alloc(width * height * 4) };
  }

  async #skipText(length: number): Promise<void> {
    if (length > MAX_TEXT_BYTES) throw protocolError(`it sent a text of ${length} bytes`);
    await this.#take(length);
  }

  async #take(length: number): Promise<Buffer> {
    const bytes = await this.#reader.take(length);
    if (!bytes) throw protocolError('it closed the connection');
    return bytes;
  }

  #send(...bytes: number[]): void {
    this.#stream.write(Buffer.from(bytes));
  }

  /** After a failure the position in the stream is unknown. */
  async #orClose<T>(what: string, work: Promise<T>): Promise<T> {
    try {
      return await within({ what, timeoutMs: TIMEOUT_MS }, work);
    } catch (error) {
      this.#stream.destroy();
      throw error;
    }
  }
}

function bigEndian(value: number, length: number): number[] {
  return Array.from({ length }, (_, index) => (value >> (8 * (length - 1 - index))) & 0xff);
}

function protocolError(reason: string): GiltError {
  return new GiltError('guest-failed', `Could not read the screen: ${reason}`);
}
