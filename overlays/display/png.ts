import { PNG } from 'pngjs';
import type { Frame } from './client.js';

export function encodePng({ width, height, pixels }: Frame): Buffer {
  const data = Buffer.from(pixels);
  for (let alpha = 3; alpha < data.length; alpha += 4) data[alpha] = 255;
  // One fixed filter: trying all five on each row takes several times as long for a few percent.
  return PNG.sync.write({ width, height, data } as PNG, {
    colorType: 2,
    filterType: 1,
    deflateLevel: 3,
    deflateStrategy: 0,
  });
}
