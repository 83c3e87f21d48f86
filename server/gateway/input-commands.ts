import { z } from 'zod';
import { GiltError } from '../../host/errors.js';
import { androidChord } from '../../overlays/android/keys.js';
import type { Button, Input, Point } from '../../overlays/display/input.js';
import { chordFor, keysFor } from '../../overlays/display/keys.js';
import { encodeFrame } from '../../overlays/display/pictures.js';
import { type Command, type Commands, command, wholeNumber } from './command.js';
import type { Desktop } from './desktop.js';

export const MAX_TYPED_CHARACTERS = 20_000;
const MAX_CLICKS = 1000;

const here = { x: wholeNumber.optional(), y: wholeNumber.optional() };
const button = z.enum(['left', 'middle', 'right']).default('left');
const duration = z.number().min(0).max(60).default(0.5);
const amount = z.number().min(-MAX_CLICKS).max(MAX_CLICKS).transform(Math.round);
const clicks = amount.default(1);
const key = z.string().min(1).max(40);
const text = z
  .string()
  .max(MAX_TYPED_CHARACTERS)
  .regex(/^(?:[^\p{Cc}\p{Cs}]|[\t\n\r\b])*$/u, 'it holds a control character that no key types');

const DIRECTIONS = { up: [0, 1], down: [0, -1], left: [-1, 0], right: [1, 0] } as const;

export const INPUT_COMMANDS: Commands = {
  screenshot: command(
    {
      format: z
        .string()
        .toLowerCase()
        .pipe(z.enum(['png', 'jpeg', 'jpg']))
        .default('png'),
      quality: z.int().min(1).max(100).default(95),
    },
    async (desktop, params) => {
      const format = params.format === 'png' ? 'png' : 'jpeg';
      const picture = await encodeFrame(await desktop.capture(), { format, quality: params.quality });
      return { image_data: picture.toString('base64'), format };
    },
  ),
  get_screen_size: command({}, async (desktop) => {
    const { width, height } = await desktop.capture();
    return { size: { width, height } };
  }),
  get_cursor_position: command({}, async (desktop) => {
    const [x, y] = await desktop.numbers('pointer');
    return { position: { x, y } };
  }),

  left_click: clicking('left', 1),
  right_click: clicking('right', 1),
  middle_click: clicking('middle', 1),
  double_click: clicking('left', 2),
  triple_click: clicking('left', 3),
  mouse_down: command({ ...here, button }, (desktop, params) =>
    at(desktop, params, (input, point) => input.button(point, params.button, true)),
  ),
  mouse_up: command({ ...here, button }, (desktop, params) =>
    at(desktop, params, (input, point) => input.button(point, params.button, false)),
  ),
  move_cursor: command({ x: wholeNumber, y: wholeNumber }, (desktop, params) =>
    at(desktop, params, (input, point) => input.move(point)),
  ),
  drag_to: command({ x: wholeNumber, y: wholeNumber, button, duration }, (desktop, params) =>
    at(desktop, {}, (input, from) => input.drag([from, [params.x, params.y]], params.button, params.duration * 1000)),
  ),
  drag: command(
    {
      path: z
        .array(z.tuple([wholeNumber, wholeNumber]))
        .min(2)
        .max(1000),
      button,
      duration,
    },
    (desktop, params) =>
      desktop.act((input) => input.drag(params.path as [Point, ...Point[]], params.button, params.duration * 1000)),
  ),
  scroll: command({ x: amount, y: amount }, (desktop, { x, y }) => scrollBy(desktop, x, y)),
  scroll_up: command({ clicks }, (desktop, params) => scroll(desktop, 'up', params.clicks)),
  scroll_down: command({ clicks }, (desktop, params) => scroll(desktop, 'down', params.clicks)),
  scroll_direction: command({ direction: z.enum(['up', 'down', 'left', 'right']), clicks }, (desktop, params) =>
    scroll(desktop, params.direction, params.clicks),
  ),

  type_text: command({ text }, (desktop, params) => type(desktop, params.text)),
  press_key: command({ key }, (desktop, params) => {
    if (keysFor(params.key)) return press(desktop, [params.key]);
    if (/^\P{C}$/u.test(params.key)) return type(desktop, params.key);
    return press(desktop, params.key.split(/\+(?=.)/));
  }),
  key_down: command({ key }, (desktop, params) =>
    desktop.act((input) => input.keys(chordOf(desktop, [params.key]), true)),
  ),
  key_up: command({ key }, (desktop, params) =>
    desktop.act((input) => input.keys(chordOf(desktop, [params.key]), false)),
  ),
  hotkey: command({ keys: z.array(key).min(1).max(10) }, (desktop, params) => press(desktop, params.keys)),
};

function clicking(which: Button, count: number): Command {
  return command(here, (desktop, params) => at(desktop, params, (input, point) => input.click(point, which, count)));
}

/** Without coordinates, where the pointer is. Only the guest knows that: a person or a program may have moved it. */
function at(
  desktop: Desktop,
  { x, y }: { x?: number; y?: number },
  gesture: (input: Input, point: Point) => Promise<void>,
): Promise<void> {
  if ((x === undefined) !== (y === undefined)) throw new GiltError('usage', 'Give both x and y, or neither');
  return desktop.act(async (input) => {
    if (x !== undefined) return gesture(input, [x, y] as Point);
    return gesture(
      input,
      (await desktop.takesCommands()) ? ((await desktop.numbers('pointer')) as Point) : input.lastPoint,
    );
  });
}

function scroll(desktop: Desktop, direction: keyof typeof DIRECTIONS, count: number): Promise<void> {
  const [right, up] = DIRECTIONS[direction];
  return scrollBy(desktop, right * Math.abs(count), up * Math.abs(count));
}

function scrollBy(desktop: Desktop, right: number, up: number): Promise<void> {
  return at(desktop, {}, async (input, point) => {
    await input.scroll(point, up);
    // QEMU's VNC server has no such wheel.
    if (right !== 0) await desktop.read('scroll-sideways', [right > 0 ? 'right' : 'left', Math.abs(right)]);
  });
}

function chordOf({ osType }: Desktop, names: string[]): number[] {
  return osType === 'android' ? androidChord(names) : chordFor(names);
}

function press(desktop: Desktop, names: string[]): Promise<void> {
  const chord = chordOf(desktop, names);
  return desktop.act(async (input) => {
    await input.keys(chord, true);
    await input.keys(chord, false);
  });
}

/** In the guest, which knows its keyboard's layout and can type what that lacks. */
function type(desktop: Desktop, typed: string): Promise<void> {
  return desktop.act(async (input) => {
    if (input.isMac || !(await desktop.takesCommands()))
      await input.type(typed, (part) => desktop.read('set-clipboard', [], part));
    else await desktop.read('type', [typed]);
  });
}
