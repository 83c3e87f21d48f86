import type { Box, Frame } from './canvas.js';
import { encode } from './encoder.js';
import type { PictureOptions, Size } from './types.js';

/** A screen that has not changed gives the same frame again, which then needs no encoding. */
const encoded = new WeakMap<Frame, { key: string; picture: Promise<Buffer> }>();

export function encodeFrame(frame: Frame, options: PictureOptions = {}): Promise<Buffer> {
  const { format = 'png', quality = 95, width } = options;
  const key = [format, quality, width].join();
  const known = encoded.get(frame);
  if (known?.key === key) return known.picture;
  const picture = encode(frame, format, quality, scaledTo(frame, width));
  encoded.set(frame, { key, picture });
  return picture;
}

export function scaledTo(size: Size, width: number = size.width): Size {
  return { width, height: Math.max(1, Math.round((size.height * width) / size.width)) };
}

export function cropped(frame: Frame, { x, y, width, height }: Box): Frame {
  const rows = Array.from({ length: height }, (_, row) => {
    const start = ((y + row) * frame.width + x) * 4;
    return frame.pixels.subarray(start, start + width * 4);
  });
  return { width, height, pixels: Buffer.concat(rows) };
}
