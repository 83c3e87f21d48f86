import { z } from 'zod';
import type { Desktop } from '../../desktop/desktop.js';
import type { Button } from '../../desktop/input.js';
import { GiltError } from '../../host/errors.js';
import type { Point } from '../../machine/transport.js';
import { type Command, type Commands, command, wholeNumber } from './command.js';

const MAX_TYPED_CHARACTERS = 20_000;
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
const point = z.tuple([wholeNumber, wholeNumber]);
const picture = {
  format: z
    .string()
    .toLowerCase()
    .pipe(z.enum(['png', 'jpeg', 'jpg']))
    .default('png'),
  quality: z.int().min(1).max(100).default(95),
};

const DIRECTIONS = { up: [0, 1], down: [0, -1], left: [-1, 0], right: [1, 0] } as const;

/** The screen, mouse and keyboard. */
export const DESKTOP_COMMANDS: Commands = {
  screenshot: command(picture, async (desktop, params) => {
    const format = params.format === 'png' ? 'png' : 'jpeg';
    return { image_data: (await desktop.screenshot({ ...params, format })).toString('base64'), format };
  }),
  get_screen_size: command({}, async (desktop) => ({ size: await desktop.size() })),
  get_cursor_position: command({}, async (desktop) => {
    const [x, y] = await desktop.pointer();
    return { position: { x, y } };
  }),

  left_click: clicking('left', 1),
  right_click: clicking('right', 1),
  middle_click: clicking('middle', 1),
  double_click: clicking('left', 2),
  triple_click: clicking('left', 3),
  mouse_down: command({ ...here, button }, (desktop, params) => desktop.button(params.button, true, pointOf(params))),
  mouse_up: command({ ...here, button }, (desktop, params) => desktop.button(params.button, false, pointOf(params))),
  move_cursor: command({ x: wholeNumber, y: wholeNumber }, (desktop, { x, y }) => desktop.move([x, y])),
  drag_to: command({ x: wholeNumber, y: wholeNumber, button, duration }, (desktop, params) =>
    desktop.drag(undefined, [[params.x, params.y]], params.button, params.duration * 1000),
  ),
  drag: command({ path: z.array(point).min(2).max(1000), button, duration }, (desktop, params) =>
    desktop.drag(params.path[0], params.path.slice(1), params.button, params.duration * 1000),
  ),
  scroll: command({ x: amount, y: amount }, (desktop, { x, y }) => desktop.scroll(x, y)),
  scroll_up: command({ clicks }, (desktop, params) => scroll(desktop, 'up', params.clicks)),
  scroll_down: command({ clicks }, (desktop, params) => scroll(desktop, 'down', params.clicks)),
  scroll_direction: command({ direction: z.enum(['up', 'down', 'left', 'right']), clicks }, (desktop, params) =>
    scroll(desktop, params.direction, params.clicks),
  ),

  type_text: command({ text }, (desktop, params) => desktop.type(params.text)),
  press_key: command({ key }, (desktop, params) => desktop.press(params.key)),
  key_down: command({ key }, (desktop, params) => desktop.key(params.key, true)),
  key_up: command({ key }, (desktop, params) => desktop.key(params.key, false)),
  hotkey: command({ keys: z.array(key).min(1).max(10) }, (desktop, { keys }) => desktop.hotkey(keys)),
};

function clicking(which: Button, count: number): Command {
  return command(here, (desktop, params) => desktop.click(which, count, pointOf(params)));
}

function pointOf({ x, y }: { x?: number; y?: number }): Point | undefined {
  if ((x === undefined) !== (y === undefined)) throw new GiltError('usage', 'Give both x and y, or neither');
  return x === undefined ? undefined : ([x, y] as Point);
}

function scroll(desktop: Desktop, direction: keyof typeof DIRECTIONS, count: number): Promise<void> {
  const [right, up] = DIRECTIONS[direction];
  return desktop.scroll(right * Math.abs(count), up * Math.abs(count));
}
