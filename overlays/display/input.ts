import { setTimeout as sleep } from 'node:timers/promises';
import { GiltError } from '../../host/errors.js';
import { Queue } from '../../host/parallel.js';
import type { DisplayClient } from './client.js';
import { ALT_AS_OPTION, chordFor, MAC_SCREEN } from './keys.js';

export type Point = [x: number, y: number];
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
  /** macOS lets no program type until a person has allowed it, so there text goes through `type`. */
  readonly isMac: boolean;
  /** Where the last gesture left the pointer. */
  lastPoint: Point = [0, 0];
  readonly #display: DisplayClient;
  readonly #isTablet: boolean;
  #held = 0;
  readonly #queue = new Queue();

  constructor(display: DisplayClient) {
    this.isMac = display.name === MAC_SCREEN;
    this.#display = display;
    this.#isTablet = display.name.startsWith('QEMU');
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
    if (this.#isTablet) await this.#pointer(point.map((value) => Math.abs(value - 1)) as Point, this.#held);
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

  async keys(keysyms: number[], isDown: boolean): Promise<void> {
    for (const keysym of isDown ? keysyms : keysyms.toReversed()) {
      this.#display.key((this.isMac && ALT_AS_OPTION[keysym]) || keysym, isDown);
      await sleep(EVENT_GAP_MS);
    }
  }

  /** Types on a US keyboard. A line that has characters without a key is pasted, as on a Mac. */
  async type(text: string, setClipboard: (text: string) => Promise<unknown>): Promise<void> {
    const press = async (...names: string[]): Promise<void> => {
      for (const isDown of [true, false]) await this.keys(chordFor(names), isDown);
    };
    for (const part of text.replaceAll('\r\n', '\n').split(/(\p{Cc})/u)) {
      if (/^\p{ASCII}*$/u.test(part)) for (const character of part) await press(character);
      else {
        await setClipboard(part);
        await sleep(PASTE_GAP_MS);
        await press('command', 'v');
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
    this.#display.pointer(...(this.#isTablet ? onTablet(point, this.#display.size.width) : point), buttons);
    await sleep(EVENT_GAP_MS);
  }
}

/**
 * What to tell QEMU so that the pointer lands on `[x, y]`. It scales to its tablet's range by a width rounded up to 16,
 * and both it and the guest then round down.
 */
function onTablet([x, y]: Point, width: number): Point {
  return [Math.floor(((x + 1) * Math.ceil(width / 16) * 16) / width), y + 1];
}
