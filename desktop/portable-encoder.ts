// Takes encoder.ts's place inside images, which must be the same whichever host builds them. sharp is native to one
// system, and its WebAssembly build takes 130 MB more memory. Only the control API shrinks pictures, and it is not there.
import jpeg from 'jpeg-js';
import { PNG } from 'pngjs';
import type { Frame } from './display-client.js';

const RGB = 2;

export async function encode({ pixels, ...size }: Frame, format: 'png' | 'jpeg', quality: number): Promise<Buffer> {
  if (format === 'jpeg') return jpeg.encode({ ...size, data: pixels }, quality).data;
  // pngjs would take the unused byte for transparency.
  const data = Buffer.allocUnsafe(size.width * size.height * 3);
  for (let from = 0, to = 0; to < data.length; from += 4, to += 3) {
    data[to] = pixels[from] as number;
    data[to + 1] = pixels[from + 1] as number;
    data[to + 2] = pixels[from + 2] as number;
  }
  const compression = { filterType: 0, deflateLevel: 3, deflateStrategy: 0 };
  return PNG.sync.write({ ...size, data } as PNG, { colorType: RGB, inputColorType: RGB, ...compression });
}
