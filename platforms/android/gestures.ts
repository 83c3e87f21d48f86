import type { Point } from '../../machine/transport.js';
import { append, type Injection, isModifier, keyPress } from './keys.js';

/** Where a machine's screen was last pointed at, and its size then. */
export interface Pointer {
  at: Point;
  size: Point;
}

interface Touch {
  from: Point;
  since: number;
  /** When it first went further than a finger wobbles. */
  leftAt?: number;
}

const BUTTON = { left: 1, middle: 2, right: 4 };
/** The bit of each wheel, the axis that a finger would move on, and which way. */
const WHEELS: [bit: number, axis: 0 | 1, sign: number][] = [
  [8, 1, 1],
  [16, 1, -1],
  [32, 0, 1],
  [64, 0, -1],
];
const WOBBLE_PIXELS = 10;
const HOLD_MS = 500;
/** Android's own threshold is 400 or 500 ms. */
const LONG_PRESS_MS = 800;
const SWIPE_MS = { min: 100, max: 30_000, scroll: 300 };
/** Of the screen. At its very edges a swipe means back, home or the notifications. */
const [CLICK_SHARE, MARGIN_SHARE] = [0.1, 0.1];

/** The swipe for `clicks` of a wheel: at the pointer if there is room, and at most across the screen. */
export function scrollSwipe({ at, size }: Pointer, axis: 0 | 1, clicks: number): Injection {
  const [low, high] = [size[axis] * MARGIN_SHARE, size[axis] * (1 - MARGIN_SHARE)];
  const end = clamp(clamp(at[axis], low, high) + clicks * size[axis] * CLICK_SHARE, low, high);
  const start = clamp(end - clicks * size[axis] * CLICK_SHARE, low, high);
  return ['swipe', ...[...at.with(axis, start), ...at.with(axis, end), SWIPE_MS.scroll].map(whole)];
}

/** Turns one client's mouse and keyboard into calls of `input`, which takes only whole gestures. */
export class Gestures {
  /** Oldest first. */
  readonly waiting: Injection[] = [];
  readonly #pointer: Pointer;
  readonly #modifiers = new Set<number>();
  #buttons = 0;
  #touch: Touch | undefined;
  #scroll: { swipe: Injection; bit: number; clicks: number } | undefined;

  constructor(pointer: Pointer) {
    this.#pointer = pointer;
  }

  key(keysym: number, isDown: boolean): void {
    if (isModifier(keysym)) return void this.#modifiers[isDown ? 'add' : 'delete'](keysym);
    const injection = isDown && keyPress(keysym, [...this.#modifiers]);
    if (injection) append(this.waiting, injection);
  }

  point(at: Point, buttons: number, now: number = performance.now()): void {
    const [pressed, released] = [buttons & ~this.#buttons, this.#buttons & ~buttons];
    this.#buttons = buttons;
    this.#pointer.at = at;
    if (pressed & BUTTON.left) this.#touch = { from: at, since: now };
    const touch = this.#touch;
    if (touch && Math.hypot(at[0] - touch.from[0], at[1] - touch.from[1]) > WOBBLE_PIXELS) touch.leftAt ??= now;
    if (touch && released & BUTTON.left) this.waiting.push(touchEnding(touch, at, now));
    if (released & BUTTON.right) this.waiting.push(longPress(at, LONG_PRESS_MS));
    if (released & BUTTON.middle) this.waiting.push(['keyevent', 'KEYCODE_HOME']);
    for (const [bit, axis, sign] of WHEELS) if (pressed & bit) this.#turnWheel(bit, axis, sign);
  }

  /** Clicks that come while a swipe is under way make one more swipe, not one each. */
  #turnWheel(bit: number, axis: 0 | 1, sign: number): void {
    const last = this.#scroll;
    const joins = last?.bit === bit && last.swipe === this.waiting.at(-1);
    if (joins) this.waiting.pop();
    const clicks = joins ? last.clicks + 1 : 1;
    this.#scroll = { swipe: scrollSwipe(this.#pointer, axis, clicks * sign), bit, clicks };
    this.waiting.push(this.#scroll.swipe);
  }
}

function touchEnding({ from, since, leftAt }: Touch, to: Point, now: number): Injection {
  if (leftAt === undefined) return now - since < HOLD_MS ? ['tap', ...from.map(whole)] : longPress(from, now - since);
  const isHeldFirst = leftAt - since >= HOLD_MS;
  const duration = clamp(now - (isHeldFirst ? leftAt : since), SWIPE_MS.min, SWIPE_MS.max);
  return [isHeldFirst ? 'draganddrop' : 'swipe', ...[...from, ...to, duration].map(whole)];
}

function longPress(at: Point, durationMs: number): Injection {
  return ['swipe', ...[...at, ...at, clamp(durationMs, LONG_PRESS_MS, SWIPE_MS.max)].map(whole)];
}

function clamp(value: number, low: number, high: number): number {
  return Math.min(Math.max(value, low), high);
}

function whole(value: number): string {
  return `${Math.round(value)}`;
}
