import type { Size } from './types.js';

export interface Frame extends Size {
  /** Red, green, blue and an unused byte for each pixel, row by row. */
  pixels: Buffer;
}

export interface Box extends Size {
  x: number;
  y: number;
}

/** A copy of a machine's screen, which its server keeps up to date. */
export class Canvas implements Size {
  readonly width: number;
  readonly height: number;
  /** The pixels that the server still owes for a first whole picture. */
  undrawn: number;
  readonly #pixels: Buffer;
  #frame: Frame | undefined;

  constructor(width: number, height: number) {
    this.width = width;
    this.height = height;
    this.undrawn = width * height;
    this.#pixels = Buffer.alloc(width * height * 4);
  }

  /** The same object until a pixel changes. Do not write to it. */
  get frame(): Frame {
    this.#frame ??= { width: this.width, height: this.height, pixels: Buffer.from(this.#pixels) };
    return this.#frame;
  }

  /** Returns the smallest box around the pixels that were different. A server also sends some that are not. */
  draw({ x, y, width, height }: Box, data: Buffer): Box | undefined {
    const [pixels, rowBytes] = [this.#pixels, width * 4];
    let [left, right, top, bottom] = [rowBytes, -1, height, -1];
    for (let row = 0; row < height; row++) {
      const line = data.subarray(row * rowBytes, (row + 1) * rowBytes);
      const start = ((y + row) * this.width + x) * 4;
      if (line.compare(pixels, start, start + rowBytes) === 0) continue;
      [top, bottom] = [Math.min(top, row), row];
      for (let at = 0; at < left; at++) if (line[at] !== pixels[start + at]) left = at;
      for (let at = rowBytes - 1; at > right; at--) if (line[at] !== pixels[start + at]) right = at;
      line.copy(pixels, start);
    }
    this.undrawn -= width * height;
    if (bottom < 0) return undefined;
    this.#frame = undefined;
    return { x: x + (left >> 2), y: y + top, width: (right >> 2) - (left >> 2) + 1, height: bottom - top + 1 };
  }
}
