// Takes encoder.ts's place inside images, which must be the same whichever host builds them. sharp is native to one
// system, and its WebAssembly build takes 130 MB more memory.

import jpeg from 'jpeg-js';
import { PNG } from 'pngjs';
import type { Frame } from './canvas.js';
import type { Size } from './types.js';

const RGB = 2;

export async function encode(frame: Frame, format: 'png' | 'jpeg', quality: number, size: Size): Promise<Buffer> {
  const { pixels } = size.width === frame.width ? frame : scaleAndTurn(scaleAndTurn(frame, size.width), size.height);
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

/** Scales the rows to `length` with a triangle filter, and makes them columns. Doing this twice scales a picture. */
function scaleAndTurn({ width, height, pixels }: Frame, length: number): Frame {
  const [turned, ratio] = [Buffer.alloc(length * height * 4), width / length];
  const reach = Math.max(ratio, 1);
  for (let column = 0; column < length; column++) {
    const middle = (column + 0.5) * ratio - 0.5;
    const [first, last] = [Math.max(0, Math.ceil(middle - reach)), Math.min(width - 1, Math.floor(middle + reach))];
    const weights = Array.from({ length: last - first + 1 }, (_, index) => reach - Math.abs(first + index - middle));
    const total = weights.reduce((sum, weight) => sum + weight);
    for (let row = 0; row < height; row++) {
      for (let colour = 0; colour < 3; colour++) {
        let sum = 0;
        for (let index = 0, at = (row * width + first) * 4 + colour; index < weights.length; index++, at += 4)
          sum += (pixels[at] as number) * (weights[index] as number);
        turned[(column * height + row) * 4 + colour] = sum / total + 0.5;
      }
    }
  }
  return { width: height, height: length, pixels: turned };
}
