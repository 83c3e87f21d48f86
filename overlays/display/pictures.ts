import sharp from 'sharp';
import type { Frame } from './client.js';

export interface PictureOptions {
  format?: 'png' | 'jpeg';
  /** For JPEG, from 1 to 100. */
  quality?: number;
  /** Shrinks a wider screen to this. */
  width?: number;
}

// libvips' own cache would only hold on to old frames.
sharp.cache(false);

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

async function encode({ pixels, ...size }: Frame, format: string, quality: number, width?: number): Promise<Buffer> {
  let image = sharp(pixels, { raw: { ...size, channels: 4 } }).removeAlpha();
  if (width !== undefined && width < size.width) {
    // In one pass sharp would resize first, and take the unused byte for transparency.
    image = sharp(await image.raw().toBuffer(), { raw: { ...size, channels: 3 } }).resize(width);
  }
  return (format === 'png' ? image.png({ compressionLevel: 3 }) : image.jpeg({ quality })).toBuffer();
}
