import sharp from 'sharp';
import type { Frame } from './canvas.js';
import type { Size } from './types.js';

// libvips' own cache would only hold on to old frames.
sharp.cache(false);

export async function encode(frame: Frame, format: 'png' | 'jpeg', quality: number, wanted: Size): Promise<Buffer> {
  const { pixels, ...size } = frame;
  let image = sharp(pixels, { raw: { ...size, channels: 4 } }).removeAlpha();
  if (wanted.width !== size.width) {
    // In one pass sharp would resize first, and take the unused byte for transparency.
    image = sharp(await image.raw().toBuffer(), { raw: { ...size, channels: 3 } }).resize({ ...wanted, fit: 'fill' });
  }
  return (format === 'png' ? image.png({ compressionLevel: 3 }) : image.jpeg({ quality })).toBuffer();
}
