import { z } from 'zod';
import type { Point } from '../../machine/transport.js';
import { chord, coordinate, someKeys, typedText } from '../input/gesture.js';
import { action, type Vocabulary } from './action.js';

/** Its `wait` names no time. */
const WAIT_MS = 1000;

const place = { x: coordinate, y: coordinate };
const keys = chord.optional();
const at = ({ x, y }: { x: number; y: number }): Point => [x, y];
const button = z.enum(['left', 'right', 'wheel', 'middle', 'back', 'forward']).default('left');

/** The actions of OpenAI's computer tools, by their `type`. */
export const OPENAI: Vocabulary = {
  click: action({ ...place, button, keys }, (input) => ({
    kind: 'click',
    at: at(input),
    button: input.button === 'wheel' ? 'middle' : input.button,
    count: 1,
    keys: input.keys,
  })),
  double_click: action({ ...place, keys }, (input) => ({
    kind: 'click',
    at: at(input),
    button: 'left',
    count: 2,
    keys: input.keys,
  })),
  move: action({ ...place, keys }, (input) => ({ kind: 'move', at: at(input), keys: input.keys })),
  drag: action({ path: z.array(z.strictObject(place).transform(at)).min(2).max(1000), keys }, ({ path, keys }) => ({
    kind: 'drag',
    at: path[0],
    path: path.slice(1),
    button: 'left',
    keys,
  })),
  scroll: action({ ...place, scroll_x: coordinate.default(0), scroll_y: coordinate.default(0), keys }, (input) => ({
    kind: 'gestures',
    gestures: [{ kind: 'scroll', at: at(input), right: input.scroll_x, down: input.scroll_y, keys: input.keys }],
    inPixels: true,
  })),
  // Its models write every key in capitals, so "A" is the A key.
  keypress: action({ keys: someKeys }, ({ keys }) => ({
    kind: 'press',
    chord: keys.map((name) => (name.length === 1 ? name.toLowerCase() : name)),
  })),
  type: action({ text: typedText }, ({ text }) => ({ kind: 'type', text })),
  wait: action({}, () => ({ kind: 'wait', milliseconds: WAIT_MS })),
  screenshot: action({}, () => ({ kind: 'screenshot' })),
};
