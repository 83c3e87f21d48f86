import { z } from 'zod';
import { button, direction, notches, point, scrolling, someKeys } from '../input/gesture.js';
import { type ActionType, action, seconds, type Vocabulary } from './action.js';

const coordinate = point.optional();

/** The actions of CUA-Lite's computer tool that differ from Anthropic's. */
export const CUA_LITE: Vocabulary = {
  click: action({ coordinate, button, clicks: z.int().min(1).max(3).default(1) }, (input) => ({
    kind: 'click',
    at: input.coordinate,
    button: input.button,
    count: input.clicks,
  })),
  drag: action({ coordinate: point, start_coordinate: coordinate, button }, (input) => ({
    kind: 'drag',
    at: input.start_coordinate,
    path: [input.coordinate],
    button: input.button,
  })),
  mouse_down: mouseButton(true),
  mouse_up: mouseButton(false),
  scroll: action({ direction, amount: notches.min(0), coordinate }, (input) => ({
    ...scrolling(input.direction, input.amount),
    at: input.coordinate,
  })),
  key: action({ keys: someKeys }, ({ keys }) => ({ kind: 'press', chord: keys })),
  key_down: action({ keys: someKeys }, ({ keys }) => ({ kind: 'key', chord: keys, isDown: true })),
  key_up: action({ keys: someKeys }, ({ keys }) => ({ kind: 'key', chord: keys, isDown: false })),
  hold_key: action({ keys: someKeys, duration: seconds }, ({ keys, duration }) => ({
    kind: 'press',
    chord: keys,
    holdMs: duration * 1000,
  })),
};

function mouseButton(isDown: boolean): ActionType {
  return action({ coordinate, button }, (input) => ({
    kind: 'button',
    at: input.coordinate,
    button: input.button,
    isDown,
  }));
}
