import { Duplex, PassThrough } from 'node:stream';
import { PNG } from 'pngjs';
import { expect, it } from 'vitest';
import { DisplayClient } from '../../overlays/display/client.js';
import { encodePng } from '../../overlays/display/png.js';

// The real servers are in the desktop tests. These scripts cover what they do not do on request.
const words = (...values) => values.flatMap((value) => [(value >> 8) & 0xff, value & 0xff]);
const greeting = (width, height) => [
  ...Buffer.from('RFB 003.008\n'),
  1,
  1,
  0,
  0,
  0,
  0,
  ...words(width, height),
  ...Array(20).fill(0),
];
const update = (x, y, width, height, encoding, ...data) => [
  0,
  0,
  0,
  1,
  ...words(x, y, width, height, encoding >> 16, encoding),
  ...data,
];

async function capture(bytes) {
  using client = await DisplayClient.open(
    Duplex.from({ readable: new PassThrough().end(Buffer.from(bytes)), writable: new PassThrough().resume() }),
  );
  return await client.capture();
}

it('follows a change of size, and puts a frame together from several updates', async () => {
  const bell = 2;
  const frame = await capture([
    ...greeting(9, 9),
    ...update(0, 0, 2, 1, -223),
    ...update(1, 0, 1, 1, 0, 0, 0, 255, 0),
    bell,
    ...update(0, 0, 1, 1, 0, 255, 0, 0, 0),
  ]);
  const { width, height, data } = PNG.sync.read(encodePng(frame));
  expect([width, height, ...data]).toEqual([2, 1, 255, 0, 0, 255, 0, 0, 255, 255]);
});

it.each([
  [greeting(60_000, 60_000), 'past 8192 a side'],
  [[...greeting(2, 2), ...update(1, 1, 2, 2, 0)], 'drew outside the screen'],
  [[...greeting(2, 2), ...update(0, 0, 2, 2, 0, 1)], 'closed the connection'],
  [[...Buffer.from('HTTP/1.1 400 Bad')], 'not a VNC server'],
])('refuses a bad server (%#)', (bytes, message) => expect(capture(bytes)).rejects.toThrow(message));
