import { connect } from 'node:net';
import { Duplex, PassThrough, type Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { chordFor } from '../../desktop/keys.js';
import { ByteReader } from '../../host/byte-reader.js';
import { MiB } from '../../host/units.js';
import { within } from '../../host/waiting.js';
import type { ScreenQuirks } from '../../machine/transport.js';
import { logIn, screenError, type Take, VERSION } from './vnc-login.js';

/** Where red lies in a pixel for the client. Apple's server has blue first. */
interface Colours {
  isRedFirst: boolean;
}

const DESKTOP_SIZE = -223;
/** Raw pixels and changes of size. Apple's server ends the whole VM when a client lacks the latter. */
const SET_ENCODINGS = Buffer.from([2, 0, 0, 2, 0, 0, 0, 0, 0xff, 0xff, 0xff, DESKTOP_SIZE & 0xff]);
/** It has Command as Alt and Option as Meta. noVNC on a Mac sends Option as Mode_switch or ISO_Level3_Shift. */
const KEYS: Record<number, number> = { 65515: 0xffe9, 65516: 0xffea, 65406: 0xffe7, 65027: 0xffe8 };
const ALT_AS_OPTION: Record<number, number> = { 65513: 0xffe7, 65514: 0xffe8 };
const NAME = 'macOS';

export const MAC_SCREEN: ScreenQuirks = {
  // Two answers would leave screenshots one behind.
  sendsWholeFrames: true,
  chordFor: (names) => chordFor(names).map((keysym) => ALT_AS_OPTION[keysym] ?? keysym),
  // macOS lets no program type until a person has allowed it.
  pasteKeys: ['command', 'v'],
};

/**
 * Lume's screen, as a VNC server with no password. Apple's server is reported to drop a client that sets a pixel
 * format, so it is sent only requests for pictures, keys and the pointer, and colours are converted here.
 */
export async function openScreen(url: string, isBackground?: boolean): Promise<Duplex> {
  const { hostname, port, password } = new URL(url);
  const server = connect({ host: hostname, port: Number(port), noDelay: true }).on('error', () => {});
  const fromServer = takeFrom(server);
  const init = await within(
    { what: "Lume's screen to answer", timeoutMs: 60_000 },
    logIn(server, fromServer, decodeURIComponent(password)),
  ).catch((error) => {
    server.destroy();
    throw error;
  });
  server.write(SET_ENCODINGS);
  if (isBackground) server.unref();

  const [requests, replies] = [new PassThrough(), new PassThrough()];
  const client = Duplex.from({ writable: requests, readable: replies }).on('error', () => {});
  const relay = async (): Promise<void> => {
    const fromClient = takeFrom(requests);
    await greet(replies, fromClient, init);
    const colours: Colours = { isRedFirst: false };
    await Promise.race([
      pipeline(passRequests(fromClient, colours), server),
      pipeline(passUpdates(fromServer, colours), replies),
    ]);
  };
  client.once('close', () => server.destroy());
  relay().catch((error) => client.destroy(error));
  return client;
}

function takeFrom(stream: Readable): Take {
  const reader = new ByteReader(stream);
  return async (length) => {
    const bytes = await reader.take(length).catch(() => undefined);
    if (!bytes) throw screenError('the connection was closed');
    return bytes;
  };
}

async function greet(client: PassThrough, take: Take, init: Buffer): Promise<void> {
  client.write(VERSION);
  if (`${await take(VERSION.length)}` !== VERSION) throw screenError('the viewer does not speak RFB 3.8');
  // One kind of security, which is none; then success.
  client.write(Buffer.of(1, 1));
  await take(1);
  client.write(Buffer.alloc(4));
  await take(1);
  client.write(Buffer.concat([init, Buffer.of(0, 0, 0, NAME.length), Buffer.from(NAME)]));
}

/** The message types and lengths are those of RFC 6143, section 7.5. */
async function* passRequests(take: Take, colours: Colours): AsyncIterable<Buffer> {
  for (;;) {
    const type = (await take(1)).readUInt8();
    const whole = async (rest: number): Promise<Buffer> => Buffer.concat([Buffer.of(type), await take(rest)]);
    if (type === 0) colours.isRedFirst = isRedFirst((await take(19)).subarray(3));
    else if (type === 2) await take(4 * (await take(3)).readUInt16BE(1));
    else if (type === 3) yield await whole(9);
    else if (type === 4) {
      const event = await whole(7);
      event.writeUInt32BE(KEYS[event.readUInt32BE(4)] ?? event.readUInt32BE(4), 4);
      yield event;
    } else if (type === 5) yield await whole(5);
    else if (type === 6) await skipText(take);
    else throw screenError(`the viewer sent a message of type ${type}`);
  }
}

async function* passUpdates(take: Take, colours: Colours): AsyncIterable<Buffer> {
  for (;;) {
    const type = (await take(1)).readUInt8();
    if (type === 0) yield* passRectangles(take, colours);
    else if (type === 3) await skipText(take);
    else if (type !== 2) throw screenError(`it sent a message of type ${type}`);
  }
}

async function* passRectangles(take: Take, colours: Colours): AsyncIterable<Buffer> {
  const start = await take(3);
  yield Buffer.concat([Buffer.of(0), start]);
  for (let count = start.readUInt16BE(1); count > 0; count--) {
    const header = await take(12);
    const encoding = header.readInt32BE(8);
    if (encoding !== 0 && encoding !== DESKTOP_SIZE) throw screenError(`it used encoding ${encoding}`);
    yield header;
    for (let left = encoding === 0 ? header.readUInt16BE(4) * header.readUInt16BE(6) * 4 : 0; left > 0; left -= MiB) {
      const pixels = await take(Math.min(left, MiB));
      yield colours.isRedFirst ? swapRedAndBlue(pixels) : pixels;
    }
  }
}

function swapRedAndBlue(pixels: Buffer): Buffer {
  for (let at = 0; at < pixels.length; at += 4) {
    const blue = pixels[at] as number;
    pixels[at] = pixels[at + 2] as number;
    pixels[at + 2] = blue;
  }
  return pixels;
}

function isRedFirst(format: Buffer): boolean {
  const [bits, , isBigEndian] = format;
  const shifts = format.subarray(10, 13).join();
  if (bits === 32 && !isBigEndian && ['0,8,16', '16,8,0'].includes(shifts)) return shifts === '0,8,16';
  throw screenError('the viewer requested a pixel format other than 32-bit RGB or BGR');
}

/** VNC's clipboard does not reach macOS. The gateway has its own. */
async function skipText(take: Take): Promise<void> {
  for (let left = (await take(7)).readUInt32BE(3); left > 0; left -= MiB) await take(Math.min(left, MiB));
}
