import { GiltError } from '../host/errors.js';

export const SHIFT = 0xffe1;

/** X11's key symbols, under the names that pynput, pyautogui, xdotool and browsers give them. */
const NAMED_KEYS: [number, string][] = [
  [0x20, 'space spacebar'],
  [0x2b, 'plus'],
  [0x2d, 'minus'],
  [0xfe03, 'altgr'],
  [0xff08, 'backspace \b'],
  [0xff09, 'tab \t'],
  [0xff0d, 'enter return \n \r'],
  [0xff13, 'pause'],
  [0xff14, 'scrolllock'],
  [0xff1b, 'esc escape'],
  [0xff50, 'home'],
  [0xff51, 'left arrowleft'],
  [0xff52, 'up arrowup'],
  [0xff53, 'right arrowright'],
  [0xff54, 'down arrowdown'],
  [0xff55, 'pageup pgup prior'],
  [0xff56, 'pagedown pgdn next'],
  [0xff57, 'end'],
  [0xff61, 'printscreen print prtsc'],
  [0xff63, 'insert ins'],
  [0xff67, 'menu apps'],
  [0xff7f, 'numlock'],
  [0xff8d, 'kpenter'],
  ...Array.from({ length: 24 }, (_, index): [number, string] => [0xffbe + index, `f${index + 1}`]),
  [SHIFT, 'shift shiftl shiftleft'],
  [0xffe2, 'shiftr shiftright'],
  [0xffe3, 'ctrl control ctrll ctrlleft controll'],
  [0xffe4, 'ctrlr ctrlright controlr'],
  [0xffe5, 'capslock'],
  [0xffe9, 'alt option altl altleft'],
  [0xffea, 'altr altright'],
  [0xffeb, 'win windows super meta cmd command cmdl superl winleft'],
  [0xffec, 'cmdr superr winright'],
  [0xffff, 'delete del'],
];
const KEYSYMS = new Map(NAMED_KEYS.flatMap(([keysym, names]) => names.split(' ').map((name) => [name, keysym])));

/** A US keyboard's signs, without Shift and with it. QEMU turns a symbol into its key alone. */
const [PLAIN, SHIFTED] = ["`1234567890-=[]\\;',./", '~!@#$%^&*()_+{}|:"<>?'];

/** The keys to hold down for a key's name or an ASCII character, or nothing when there are none. */
export function keysFor(name: string): number[] | undefined {
  const keysym = /^[ -~]$/.test(name) ? name.charCodeAt(0) : KEYSYMS.get(name.toLowerCase().replace(/[ _-]/g, ''));
  if (keysym === undefined) return undefined;
  const character = String.fromCharCode(keysym);
  return /[A-Z]/.test(character) || SHIFTED.includes(character) ? [SHIFT, keysym] : [keysym];
}

/** The keys of a shortcut. As in a menu, Ctrl+C means the C key, and not a capital. */
export function chordFor(names: string[]): number[] {
  const hasShift = names.some((name) => /^shift/i.test(name));
  const keysyms = names.flatMap((name) => {
    // A VNC server would let go of Shift to make a small letter or a digit.
    const keys = keysFor(
      names.length === 1 || name.length > 1 ? name : hasShift ? withShift(name) : name.toLowerCase(),
    );
    if (keys) return keys;
    throw new GiltError('usage', `Unknown key: ${name}`);
  });
  return [...new Set(keysyms)];
}

function withShift(character: string): string {
  return SHIFTED[PLAIN.indexOf(character)] ?? character.toUpperCase();
}
