import { createCipheriv } from 'node:crypto';
import type { Writable } from 'node:stream';
import { GiltError } from '../../host/errors.js';

export type Take = (length: number) => Promise<Buffer>;

export const VERSION = 'RFB 003.008\n';
const SECURITY_PASSWORD = 2;
const SHARED = 1;
const MAX_NAME_BYTES = 4096;

/** The handshake of RFC 6143 with a password. Returns the screen's size and pixel format, as the server states them. */
export async function logIn(server: Writable, take: Take, password: string): Promise<Buffer> {
  if (!`${await take(VERSION.length)}`.startsWith('RFB 003.')) throw screenError('it is not a VNC server');
  server.write(VERSION);
  const offered = await take((await take(1)).readUInt8());
  if (!offered.includes(SECURITY_PASSWORD)) throw screenError('it takes no password');
  server.write(Buffer.of(SECURITY_PASSWORD));
  server.write(answerTo(await take(16), password));
  if ((await take(4)).readUInt32BE() !== 0) throw screenError("it refused Lume's password");
  server.write(Buffer.of(SHARED));
  const init = await take(24);
  if (init.readUInt32BE(20) > MAX_NAME_BYTES) throw screenError('its name is too long');
  await take(init.readUInt32BE(20));
  return init.subarray(0, 20);
}

export function screenError(reason: string): GiltError {
  return new GiltError('guest-failed', `Could not reach Lume's screen: ${reason}`);
}

/** DES, with the bits of each byte of the key reversed. Node has only triple DES, which with equal keys is the same. */
function answerTo(challenge: Buffer, password: string): Buffer {
  const key = Buffer.alloc(8);
  key.write(password);
  const mirrored = key.map((byte) => Number.parseInt([...byte.toString(2).padStart(8, '0')].reverse().join(''), 2));
  const cipher = createCipheriv('des-ede3-ecb', Buffer.concat([mirrored, mirrored, mirrored]), null);
  return cipher.setAutoPadding(false).update(challenge);
}
