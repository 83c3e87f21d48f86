import { expect, it } from 'vitest';
import { Stillness } from '../../desktop/stillness.js';

const box = (width, height) => ({ x: 10, y: 10, width, height });
const every = (period, drawn) => (now) => ({ drawn: now % period === 0 ? drawn : undefined });
const NO_TIMER = { timerMs: 0, hidden: [] };

/** When a screen counts as settled, of which `at` tells what is drawn, used and set at each look. */
function settlesAt(at, usual) {
  const stillness = new Stillness(0, usual !== undefined);
  for (let now = 20; now <= 5000; now += 20) {
    const { drawn, use = {}, timers = usual } = at(now);
    stillness.observe(now, drawn ? [drawn] : [], new Map(Object.entries(use)));
    if (stillness.isCalm && stillness.isSettled(timers)) return now;
  }
  return 'never';
}

it.each([
  ['nothing', () => ({}), 60],
  ['silent work', (now) => ({ use: { 7: now <= 2000 ? 20 : 0 } }), 2060],
  ['a timer that sets another', (now) => ({ timers: { timerMs: now < 600 ? 300 : 0, hidden: [] } }), 600],
  ['ticks that draw nothing', () => ({ timers: { timerMs: 50, hidden: [] } }), 320],
  ['timers that draw nothing', () => ({ timers: { timerMs: 300, hidden: [] } }), 700],
  [
    'a program whose timers are hidden',
    (now) => ({ use: { 7: now === 20 || now === 320 ? 1 : 0 }, timers: { timerMs: 0, hidden: ['7'] } }),
    680,
  ],
  ['a request', (now) => ({ use: now === 20 ? { network: 0 } : {} }), 380],
  ['a caret that fades', every(20, box(2, 18)), 60],
  ['a spinner', (now) => ({ ...every(100, box(16, 16))(now), timers: { timerMs: 100, hidden: [] } }), 'never'],
  ['a video', every(40, box(640, 480)), 'never'],
])('with programs in view, after %s', (_what, at, time) => expect(settlesAt(at, NO_TIMER)).toBe(time));

it.each([
  ["a terminal's cursor", every(500, box(9, 18)), 700],
  ['a clock', every(1000, box(80, 20)), 700],
  ['a spinner', every(200, box(16, 16)), 'never'],
  ['a window that comes late', (now) => ({ drawn: now === 600 ? box(400, 300) : undefined }), 1300],
])('with only pixels, after %s', (_what, at, time) => expect(settlesAt(at, undefined)).toBe(time));
