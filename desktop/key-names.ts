import x11Keysyms from 'x11/lib/keysyms.js';
import { novncTable } from '../host/package-files.js';
import { keysymOfCharacter } from '../machine/x11.js';

/** X11's name for a key, and what pyautogui, pynput, models and browsers' `code` call it beside that. */
const ALIASES = {
  space: 'spacebar',
  Return: 'enter cr lf',
  Escape: 'esc',
  Left: 'leftarrow',
  Up: 'uparrow',
  Right: 'rightarrow',
  Down: 'downarrow',
  Prior: 'pgup',
  Next: 'pgdn',
  Insert: 'ins',
  Delete: 'del forwarddelete',
  Print: 'prtsc prtscr prntscrn',
  Menu: 'apps',
  Shift_L: 'shiftleft',
  Shift_R: 'shiftright',
  Control_L: 'ctrl ctrll ctrlleft controlleft',
  Control_R: 'ctrlr ctrlright controlright',
  Alt_L: 'option altleft optionleft',
  Alt_R: 'altright optionright',
  ISO_Level3_Shift: 'altgr',
  Super_L: 'win windows super os cmd command cmdl winleft metaleft osleft',
  Super_R: 'cmdr winright metaright osright',
  Hyper_L: 'hyper',
  grave: 'backquote backtick',
  apostrophe: 'quote',
  equal: 'equals',
  less: 'intlbackslash',
  yen: 'intlyen',
  KP_Enter: 'numpadenter',
  KP_Add: 'add numpadadd',
  KP_Subtract: 'subtract numpadsubtract',
  KP_Multiply: 'multiply numpadmultiply',
  KP_Divide: 'divide numpaddivide',
  KP_Decimal: 'decimal numpaddecimal',
  KP_Separator: 'separator numpadcomma',
  KP_Equal: 'numpadequal',
  Execute: 'accept',
  Mode_switch: 'modechange',
  Hangul: 'hanguel lang1',
  Hangul_Hanja: 'hanja lang2',
  Hangul_Jeonja: 'junja',
  Hangul_End: 'final',
  Hiragana_Katakana: 'kana',
  XF86AudioMute: 'volumemute mediavolumemute',
  XF86AudioLowerVolume: 'volumedown mediavolumedown',
  XF86AudioRaiseVolume: 'volumeup mediavolumeup',
  XF86AudioPlay: 'playpause mediaplaypause',
  XF86AudioStop: 'stop',
  XF86AudioNext: 'nexttrack medianext',
  XF86AudioPrev: 'prevtrack mediaprevious',
  XF86AudioMedia: 'launchmediaselect mediaselect',
  XF86MyComputer: 'launchapp1',
  XF86Calculator: 'launchapp2',
  XF86Sleep: 'sleep',
};
/** noVNC's list of XFree86's keys ends before these. */
const NEWER = {
  XF86MonBrightnessCycle: 0x1008ff07,
  XF86Keyboard: 0x1008ffb3,
  XF86WWAN: 0x1008ffb4,
  XF86RFKill: 0x1008ffb5,
  XF86AudioPreset: 0x1008ffb6,
  XF86RotationLockToggle: 0x1008ffb7,
  XF86FullScreen: 0x1008ffb8,
  Fn: 0x100811d0,
};
const KEYPAD_ZERO = 0xffb0;

const X11_NAMES = new Map<string, number>(
  [
    ...Object.entries(x11Keysyms).map(([name, { code }]) => [name, code] as const),
    ...Object.entries(novncTable<Record<string, number>>('keysym')),
    ...Object.entries(NEWER),
  ].flatMap(([name, code]) => (code && !name.endsWith('VoidSymbol') ? [[name.replace('XK_', ''), code]] : [])),
);

/** Signs for mathematics and print, with names such as "cr" and "leftarrow" by which a model means a key. */
const isGlyph = (keysym: number): boolean => keysym >= 0x800 && keysym < 0xc00;

const fold = (name: string): string => name.toLowerCase().replace(/[ _-]/g, '');

/** Later entries win, so of two names that differ in case it is the small letter's. */
const OTHER_NAMES = new Map<string, number | undefined>(
  [
    ...[...X11_NAMES].filter(([, code]) => !isGlyph(code)).sort(([a], [b]) => (a < b ? -1 : 1)),
    ...Object.entries(novncTable<Record<string, number[]>>('domkeytable')).map(
      ([name, [code]]) => [name, code] as const,
    ),
    ...Object.entries(ALIASES).flatMap(([own, names]) =>
      names.split(' ').map((name) => [name, X11_NAMES.get(own)] as const),
    ),
  ].map(([name, code]) => [fold(name), code]),
);

/** X11's number for a character, or for a key's name in any case. */
export function keysymOf(name: string): number | undefined {
  if (/^(\P{C}|[\t\n\r\b])$/u.test(name)) return keysymOfCharacter(name);
  const folded = fold(name);
  const [, digit] = /^num(?:pad)?(\d)$/.exec(folded) ?? [];
  const [, character] = /^key([a-z])$/.exec(folded) ?? /^digit(\d)$/.exec(folded) ?? [];
  const [, point] = /^U([\dA-F]{4,5})$/.exec(name) ?? [];
  if (digit) return KEYPAD_ZERO + Number(digit);
  if (character ?? point) return keysymOf(character ?? String.fromCodePoint(Number(`0x${point}`)));
  if (/^0x[01]?[\da-f]{1,7}$/i.test(name)) return Number(name) || undefined;
  // For these X11 has a sign, and others a key.
  return (!/^(multiply|[a-z]+arrow|cr|lf)$/.test(name) && X11_NAMES.get(name)) || OTHER_NAMES.get(folded);
}
