import { GiltError } from '../host/errors.js';
import type { Point } from '../machine/transport.js';
import type { Action } from './actions/action.js';
import type { Box } from './canvas.js';
import { MAX_NOTCHES, withPoints } from './input/gesture.js';
import { checkInside } from './input/perform.js';
import { scaledTo } from './pictures.js';
import type { Gesture, Size, StepOptions } from './types.js';

/** How far Chromium and Windows scroll for a notch of the wheel. */
const NOTCH_PIXELS = 120;

/** The screen as a model sees it, and the way back from its coordinates. */
export class View {
  readonly picture: Size;
  readonly #screen: Size;
  readonly #inThousandths: boolean;

  constructor({ width, height }: Size, options: StepOptions) {
    this.#screen = { width, height };
    this.picture = scaledTo(this.#screen, options.width);
    this.#inThousandths = options.coordinates === 'thousandths';
  }

  /** The screen's pixel in the middle of the picture's. */
  toScreen(point: Point): Point {
    if (!this.#inThousandths) checkInside(point, this.picture, 'screenshot');
    else if (point.some((value) => value < 0 || value > 1000))
      throw new GiltError('usage', `${point.join(', ')} is outside the range of thousandths, 0 to 1000`);
    const [x, y] = this.#scaled(this.#inThousandths ? point : (point.map((value) => value + 0.5) as Point));
    return [Math.min(Math.floor(x), this.#screen.width - 1), Math.min(Math.floor(y), this.#screen.height - 1)];
  }

  fromScreen([x, y]: Point): { x: number; y: number } {
    const [across, down] = this.#scaled([1, 1]);
    return { x: Math.floor((x + 0.5) / across), y: Math.floor((y + 0.5) / down) };
  }

  gestures({ gestures, inPixels }: Action & { kind: 'gestures' }): Gesture[] {
    const notches = (pixels: number): number => {
      const exact = (Math.abs(pixels) * this.#screen.width) / this.picture.width / NOTCH_PIXELS;
      if (exact > MAX_NOTCHES)
        throw new GiltError('usage', `A scroll may be at most ${MAX_NOTCHES} notches of the wheel`);
      return Math.sign(pixels) * Math.max(1, Math.round(exact));
    };
    return gestures
      .map((gesture) => withPoints(gesture, (point) => this.toScreen(point)))
      .map((each) =>
        each.kind === 'scroll' && inPixels ? { ...each, right: notches(each.right), down: notches(each.down) } : each,
      );
  }

  /** The part of the screen that a zoom shows, and the width that makes it as large as the picture. */
  zoom({ region }: Action & { kind: 'zoom' }): { box: Box; width: number } {
    const [left, top, right, bottom] = region;
    const [[x = 0, y = 0], [endX = 0, endY = 0]] = [
      this.#scaled([left, top]).map(Math.round),
      this.#scaled([right, bottom]).map(Math.round),
    ];
    const box = { x, y, width: endX - x, height: endY - y };
    if (x < 0 || y < 0 || box.width < 1 || box.height < 1 || endX > this.#screen.width || endY > this.#screen.height)
      throw new GiltError(
        'usage',
        `${region.join(', ')} is not a region of the screenshot, given as left, top, right and bottom`,
      );
    const factor = Math.min(this.picture.width / box.width, this.picture.height / box.height);
    return { box, width: Math.max(1, Math.round(box.width * factor)) };
  }

  #scaled([x, y]: Point): Point {
    const { width, height } = this.#inThousandths ? { width: 1000, height: 1000 } : this.picture;
    return [(x * this.#screen.width) / width, (y * this.#screen.height) / height];
  }
}
