import { chordFor, SHIFT } from '../../desktop/keys.js';
import { GiltError } from '../../host/errors.js';

/** The arguments of one call of Android's `input`. */
export type Injection = string[];

/** A phone's own buttons, as the key symbols that XFree86 gave to the like of them. */
const BUTTONS: [name: string, keysym: number, code: string][] = [
  ['back', 0x1008ff26, 'BACK'],
  ['recents', 0x1008ff7f, 'APP_SWITCH'],
  ['power', 0x1008ff2a, 'POWER'],
  ['volumeup', 0x1008ff13, 'VOLUME_UP'],
  ['volumedown', 0x1008ff11, 'VOLUME_DOWN'],
];

/** Each row is a key symbol, and Android's keys for it and those that follow it. */
const ROWS: [number, string][] = [
  [0x20, 'SPACE'],
  [0x27, 'APOSTROPHE'],
  [0x2a, 'STAR PLUS COMMA MINUS PERIOD SLASH 0 1 2 3 4 5 6 7 8 9'],
  [0x3b, 'SEMICOLON'],
  [0x3d, 'EQUALS'],
  [0x5b, 'LEFT_BRACKET BACKSLASH RIGHT_BRACKET'],
  [0x60, 'GRAVE A B C D E F G H I J K L M N O P Q R S T U V W X Y Z'],
  [0xfe03, 'ALT_RIGHT'],
  [0xff08, 'DEL TAB'],
  [0xff0d, 'ENTER'],
  [0xff13, 'BREAK SCROLL_LOCK'],
  // A browser has no keys for back and home, so Escape and Home stand for them.
  [0xff1b, 'BACK'],
  [0xff50, 'HOME DPAD_LEFT DPAD_UP DPAD_RIGHT DPAD_DOWN PAGE_UP PAGE_DOWN MOVE_END'],
  [0xff61, 'SYSRQ'],
  [0xff63, 'INSERT'],
  [0xff67, 'MENU'],
  [0xff7f, 'NUM_LOCK'],
  [0xff8d, 'NUMPAD_ENTER'],
  [0xffbe, 'F1 F2 F3 F4 F5 F6 F7 F8 F9 F10 F11 F12'],
  [SHIFT, 'SHIFT_LEFT SHIFT_RIGHT CTRL_LEFT CTRL_RIGHT CAPS_LOCK'],
  [0xffe7, 'META_LEFT META_RIGHT ALT_LEFT ALT_RIGHT META_LEFT META_RIGHT'],
  [0xffff, 'FORWARD_DEL'],
  ...BUTTONS.map(([, keysym, code]): [number, string] => [keysym, code]),
];
const CODES = new Map(
  ROWS.flatMap(([first, codes]) => codes.split(' ').map((code, at) => [first + at, `KEYCODE_${code}`])),
);

const CONTROL_KEYS: Record<string, string> = { '\n': 'ENTER', '\r': 'ENTER', '\t': 'TAB', '\b': 'DEL' };
/** All the keys of one call carry the same time, and Android drops those that it gets to too late. */
const MAX_RUN = 200;

/** The key symbols for a shortcut or a phone's button. It fails for keys that would have no effect. */
export function androidChord(names: string[]): number[] {
  const button = BUTTONS.find(([name]) => name === names.join('+').toLowerCase().replace(/[ _-]/g, ''));
  const chord = button ? [button[1]] : chordFor(names);
  const held = chord.filter(isModifier);
  if (chord.every((keysym) => isModifier(keysym) || keyPress(keysym, held))) return chord;
  throw new GiltError('unsupported', `Android has no key for ${names.join('+')}`);
}

export function isModifier(keysym: number): boolean {
  return /^KEYCODE_(SHIFT|CTRL|ALT|META)_/.test(CODES.get(keysym) ?? '');
}

/** Nothing for a key that Android lacks. */
export function keyPress(keysym: number, modifiers: number[]): Injection | undefined {
  const character = keysym >= 0x20 && keysym < 0x7f ? String.fromCharCode(keysym) : undefined;
  const held = modifiers.map((modifier) => CODES.get(modifier) as string);
  // The symbol already has in it what Shift or AltGr did.
  if (character && held.every((code) => /SHIFT|ALT_RIGHT/.test(code))) return ['text', character];
  const code = CODES.get(character?.toLowerCase().charCodeAt(0) ?? keysym);
  return code ? [held.length > 0 ? 'keycombination' : 'keyevent', ...held, code] : undefined;
}

/** Each call starts a program, so text joins the text before it. But `input` would type a space for "%s". */
export function append(injections: Injection[], next: Injection): void {
  const [verb, text = ''] = injections.at(-1) ?? [];
  const joins = verb === 'text' && next[0] === 'text' && text.length < MAX_RUN && !(text + next[1]).endsWith('%s');
  if (joins) injections[injections.length - 1] = [verb, text + next[1]];
  else injections.push(next);
}

export function typing(text: string): Injection[] {
  const injections: Injection[] = [];
  for (const character of text.replaceAll('\r\n', '\n')) {
    const key = CONTROL_KEYS[character];
    if (!key && !/[ -~]/.test(character))
      throw new GiltError('unsupported', `Android types only ASCII from its shell, and the text has "${character}"`);
    append(injections, key ? ['keyevent', `KEYCODE_${key}`] : ['text', character]);
  }
  return injections;
}
