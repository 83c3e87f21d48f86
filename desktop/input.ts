import { setTimeout as sleep } from 'node:timers/promises';
import { GiltError } from '../host/errors.js';
import { Queue } from '../host/parallel.js';
import type { Point, ScreenQuirks } from '../machine/transport.js';
import type { DisplayClient } from './display-client.js';
import { chordFor } from './keys.js';

export type Button = keyof typeof BUTTONS;

const BUTTONS = { left: 1, middle: 2, right: 4 };
const WHEEL = { up: 8, down: 16 };
/** QEMU hands a guest one key event every 10 ms, and drops what does not fit its queue. */
const EVENT_GAP_MS = 12;
const DRAG_STEP_MS = 25;
/** For a new clipboard to reach programs, and for a program to read it. */
const PASTE_GAP_MS = 200;

/** Mouse and keyboard gestures on one display. */
export class Input {
  readonly quirks: ScreenQuirks;
  /** Where the last gesture left the pointer. */
  lastPoint: Point = [0, 0];
  readonly #display: DisplayClient;
  #held = 0;
  readonly #queue = new Queue();

  constructor(display: DisplayClient) {
    this.quirks = display.quirks;
    this.#display = display;
  }

  /** Runs a gesture after those of other clients, and resolves once the server has taken its events. */
  inTurn(gesture: () => Promise<void>): Promise<void> {
    return this.#queue.run(async () => {
      await gesture();
      await this.#display.capture();
    });
  }

  async move(point: Point): Promise<void> {
    await this.#check(point);
    this.lastPoint = point;
    // A guest ignores a tablet's axis that repeats itself, even if one of its programs has moved the pointer meanwhile.
    if (this.quirks.onTablet) await this.#pointer(point.map((value) => Math.abs(value - 1)) as Point, this.#held);
    await this.#pointer(point, this.#held);
  }

  async button(point: Point, button: Button, isDown: boolean): Promise<void> {
    await this.move(point);
    this.#held = isDown ? this.#held | BUTTONS[button] : this.#held & ~BUTTONS[button];
    await this.#pointer(point, this.#held);
  }

  async click(point: Point, button: Button, count: number): Promise<void> {
    await this.#tap(point, BUTTONS[button], count);
  }

  /** A positive amount goes up. */
  async scroll(point: Point, up: number): Promise<void> {
    await this.#tap(point, up > 0 ? WHEEL.up : WHEEL.down, Math.abs(up));
  }

  /** Programs begin a drag only after they have seen the pointer move, so it goes in steps. */
  async drag([start, ...path]: [Point, ...Point[]], button: Button, durationMs: number): Promise<void> {
    const steps = Math.max(Math.round(durationMs / DRAG_STEP_MS / path.length), path.length > 3 ? 1 : 4);
    for (const point of path) await this.#check(point);
    await this.button(start, button, true);
    let from = start;
    for (const to of path) {
      for (let step = 1; step <= steps; step++) {
        const along = (axis: 0 | 1): number => Math.round(from[axis] + ((to[axis] - from[axis]) * step) / steps);
        await Promise.all([this.#pointer([along(0), along(1)], this.#held), sleep(durationMs / path.length / steps)]);
      }
      from = to;
    }
    await this.button(from, button, false);
  }

  /** Holds the keys of a shortcut down, or lets go of them. */
  async keys(names: string[], isDown: boolean): Promise<void> {
    const keysyms = (this.quirks.chordFor ?? chordFor)(names);
    for (const keysym of isDown ? keysyms : keysyms.toReversed()) {
      this.#display.key(keysym, isDown);
      await sleep(EVENT_GAP_MS);
    }
  }

  async press(names: string[]): Promise<void> {
    for (const isDown of [true, false]) await this.keys(names, isDown);
  }

  /** Types on a US keyboard. A line that has characters without a key is pasted. */
  async type(text: string, setClipboard: (text: string) => Promise<unknown>): Promise<void> {
    for (const part of text.replaceAll('\r\n', '\n').split(/(\p{Cc})/u)) {
      if (/^\p{ASCII}*$/u.test(part)) for (const character of part) await this.press([character]);
      else {
        await setClipboard(part);
        await sleep(PASTE_GAP_MS);
        await this.press(this.quirks.pasteKeys ?? ['ctrl', 'v']);
        await sleep(PASTE_GAP_MS);
      }
    }
  }

  async #tap(point: Point, mask: number, count: number): Promise<void> {
    if (count > 0) await this.move(point);
    for (let done = 0; done < count; done++)
      for (const buttons of [this.#held | mask, this.#held & ~mask]) await this.#pointer(point, buttons);
    if (count > 0) this.#held &= ~mask;
  }

  async #check([x, y]: Point): Promise<void> {
    const isInside = ({ width, height }: DisplayClient['size']): boolean => x >= 0 && y >= 0 && x < width && y < height;
    // A server tells of a new size only along with a picture.
    if (isInside(this.#display.size) || isInside(await this.#display.capture())) return;
    const { width, height } = this.#display.size;
    throw new GiltError('usage', `${x}, ${y} is outside the screen of ${width}x${height}`);
  }

  async #pointer(point: Point, buttons: number): Promise<void> {
    this.#display.pointer(...(this.quirks.onTablet?.(point, this.#display.size.width) ?? point), buttons);
    await sleep(EVENT_GAP_MS);
  }
}
