import type { Frame } from './display-client.js';
import { encode } from './encoder.js';

export interface PictureOptions {
  format?: 'png' | 'jpeg';
  /** For JPEG, from 1 to 100. */
  quality?: number;
  /** Shrinks a wider screen to this. */
  width?: number;
}

/** A screen that has not changed gives the same frame again, which then needs no encoding. */
const encoded = new WeakMap<Frame, { key: string; picture: Promise<Buffer> }>();

export function encodeFrame(frame: Frame, options: PictureOptions = {}): Promise<Buffer> {
  const { format = 'png', quality = 95, width } = options;
  const key = [format, quality, width].join();
  const known = encoded.get(frame);
  if (known?.key === key) return known.picture;
  const picture = encode(frame, format, quality, width);
  encoded.set(frame, { key, picture });
  return picture;
}
