import { z } from 'zod';
import type { Point } from '../../machine/transport.js';
import { coordinate, direction, notches, scrolling, shortcut, typedText } from '../input/gesture.js';
import { keysymOf } from '../key-names.js';
import { splitChord } from '../keys.js';
import type { Button } from '../types.js';
import { type ActionType, action, seconds, type Vocabulary } from './action.js';

// Lists and not tuples, whose JSON schema several MCP clients refuse.
const numbers = (count: number): z.ZodArray<z.ZodNumber> => z.array(coordinate).length(count);
const point = numbers(2)
  .describe('[x, y] in the pixels of the screenshot')
  .transform((pair) => pair as Point);
const held = z
  .string()
  .max(200)
  .describe('Keys to hold meanwhile, such as "shift" or "ctrl+alt"')
  .transform((text) => (text ? splitChord(text) : []))
  .optional();
const keys = shortcut.describe('A key or a shortcut, such as "Return", "Page_Down" or "ctrl+s"');

/** The actions of Anthropic's computer toolset, which has all those of the earlier tools. They are MCP's tools too. */
export const ANTHROPIC: Vocabulary = {
  screenshot: action({}, () => ({ kind: 'screenshot' }), 'Look at the screen.'),
  zoom: action(
    { region: numbers(4).describe('[left, top, right, bottom] in the pixels of the screenshot') },
    ({ region }) => ({ kind: 'zoom', region: region as [number, number, number, number] }),
    'Look at a part of the screen, enlarged.',
  ),
  cursor_position: action({}, () => ({ kind: 'cursor_position' }), 'Tell where the pointer is.'),
  left_click: clicking('left', 1, 'Click'),
  right_click: clicking('right', 1, 'Right-click'),
  middle_click: clicking('middle', 1, 'Middle-click'),
  double_click: clicking('left', 2, 'Double-click'),
  triple_click: clicking('left', 3, 'Triple-click'),
  mouse_move: action({ coordinate: point }, (input) => ({ kind: 'move', at: input.coordinate }), 'Move the pointer.'),
  left_mouse_down: leftButton(true, 'Press the left button, and hold it.'),
  left_mouse_up: leftButton(false, 'Let go of the left button.'),
  left_click_drag: action(
    { start_coordinate: point.optional(), coordinate: point, text: held },
    (input) => ({
      kind: 'drag',
      at: input.start_coordinate,
      path: [input.coordinate],
      button: 'left',
      keys: input.text,
    }),
    'Drag with the left button, from start_coordinate to coordinate.',
  ),
  scroll: action(
    { scroll_direction: direction, scroll_amount: notches.min(0), coordinate: point.optional(), text: held },
    (input) => ({ ...scrolling(input.scroll_direction, input.scroll_amount), at: input.coordinate, keys: input.text }),
    'Turn the mouse wheel by scroll_amount notches.',
  ),
  type: action({ text: typedText }, ({ text }) => ({ kind: 'type', text }), 'Type a text. A newline presses Return.'),
  key: action(
    { text: keys, repeat: z.int().min(1).max(100).default(1) },
    ({ text, repeat }) => {
      const presses = Array.from({ length: repeat }, () => chordsOf(text)).flat();
      return { kind: 'gestures', gestures: presses.map((chord) => ({ kind: 'press', chord })) };
    },
    'Press a key or a shortcut.',
  ),
  hold_key: action(
    { text: keys, duration: seconds },
    ({ text, duration }) => ({ kind: 'press', chord: splitChord(text), holdMs: duration * 1000 }),
    'Hold a key or a shortcut down for a while.',
  ),
  wait: action({ duration: seconds }, ({ duration }) => ({ kind: 'wait', milliseconds: duration * 1000 }), 'Wait.'),
};

function clicking(button: Button, count: number, verb: string): ActionType {
  return action(
    { coordinate: point.optional(), text: held },
    (input) => ({ kind: 'click', at: input.coordinate, button, count, keys: input.text }),
    `${verb} at the coordinate, or else where the pointer is.`,
  );
}

function leftButton(isDown: boolean, description: string): ActionType {
  return action(
    { coordinate: point.optional() },
    (input) => ({ kind: 'button', at: input.coordinate, button: 'left', isDown }),
    description,
  );
}

/** The earlier tools hand their text to xdotool, which takes several shortcuts with spaces between them. */
function chordsOf(text: string): string[][] {
  const chord = splitChord(text);
  const isOne = !/\S\s+\S/.test(text) || chord.every((name) => keysymOf(name) !== undefined);
  return isOne ? [chord] : text.trim().split(/\s+/).map(splitChord);
}
