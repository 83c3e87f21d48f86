import { expect, it } from 'vitest';
import { parseActions } from '../../desktop/actions/parse.js';
import { keysymOf } from '../../desktop/key-names.js';
import { keysymsOf, splitChord } from '../../desktop/keys.js';
import { View } from '../../desktop/view.js';
import { fittingWidth } from '../../server/mcp/desktop-tools.js';

const SCREEN = { width: 1920, height: 1080 };
const gesturesOf = (given, options = {}) =>
  parseActions(given, 'coordinates' in options).flatMap(({ action }) => new View(SCREEN, options).gestures(action));

it('takes one click in every form that models give it', () => {
  const [anthropic, openai] = [
    { coordinate: [30, 60], text: 'ctrl' },
    { type: 'click', x: 30, y: 60, button: 'left', keys: ['ctrl'] },
  ];
  const forms = [
    { action: 'left_click', ...anthropic },
    { action: 'left_click', coordinate: [30, 60], key: 'ctrl', text: null },
    { type: 'tool_use', id: 'a', name: 'computer', input: { action: 'left_click', ...anthropic } },
    { type: 'tool_use', id: 'a', toolset_name: 'computer', name: 'left_click', input: anthropic },
    openai,
    { type: 'computer_call', call_id: 'a', pending_safety_checks: [], action: openai, actions: null },
    { type: 'computer_call', action: openai, actions: [] },
    { type: 'computer_call', call_id: 'a', actions: [openai] },
  ];
  expect(gesturesOf(forms)).toEqual(
    forms.map(() => ({ kind: 'click', at: [30, 60], button: 'left', count: 1, keys: ['ctrl'] })),
  );
});

it.each([
  [{ action: 'mouse_move', coordinate: [0, 719] }, { width: 1280 }, { at: [0, 1079] }],
  [{ action: 'mouse_move', coordinate: [640, 360] }, { width: 1280 }, { at: [960, 540] }],
  [{ action: 'mouse_move', coordinate: [3839, 1] }, { width: 3840 }, { at: [1919, 0] }],
  [
    { actions: [{ action: 'click', coordinate: [500, 1000], clicks: 2 }] },
    { coordinates: 'thousandths', width: 640 },
    { at: [960, 1079], count: 2 },
  ],
  [{ type: 'scroll', x: 0, y: 0, scroll_x: -5, scroll_y: 300 }, { width: 960 }, { right: -1, down: 5 }],
  [{ action: 'scroll', scroll_direction: 'up', scroll_amount: 3 }, { width: 960 }, { down: -3 }],
  [{ action: 'scroll', direction: 'right', amount: 2 }, { coordinates: 'pixels' }, { right: 2 }],
  [{ type: 'keypress', keys: ['A'] }, {}, { chord: ['a'] }],
  [{ action: 'hold_key', text: 'shift', duration: 1.5 }, {}, { chord: ['shift'], holdMs: 1500 }],
])('means %j with %j', (action, options, gesture) => expect(gesturesOf(action, options)).toMatchObject([gesture]));

it("presses shortcuts in a row as xdotool does, and keeps a key's name with a space whole", () => {
  const chords = (text, repeat) => gesturesOf({ action: 'key', text, repeat }).map(({ chord }) => chord.join());
  expect([chords('ctrl+a Delete'), chords('ctrl + Page Down', 2)]).toEqual([
    ['ctrl,a', 'Delete'],
    Array(2).fill('ctrl,Page Down'),
  ]);
});

it.each([
  [[{ action: 'wait', duration: 0 }, { action: 'teleport' }], 'Action 2 (teleport): There is no such action'],
  [{ action: 'constructor' }, 'There is no such action'],
  [{ action: 'click', coordinate: [1, 1] }, 'the step must set "coordinates"'],
  [{ action: 'key', keys: ['a'] }, 'the step must set "coordinates"'],
  [{ action: 'left_click', x: 1, y: 1 }, '"x", "y"'],
  [{ type: 'click', x: 1 }, 'y: it is missing'],
  [{ action: 'left_click', coordinate: [1920, 5] }, 'outside the screenshot of 1920x1080'],
  [{ action: 'type', text: 'a\x1b' }, 'control character'],
  [{ text: 'a' }, 'neither "action" nor "type"'],
  [['left_click'], 'An action is an object'],
  [[null], 'An action is an object'],
  [Array(5).fill({ action: 'zoom' }), 'at most 4 zooms'],
  [Array(101).fill({ type: 'wait' }), 'at most 100 actions'],
])('refuses a bad action (%#)', (given, message) => expect(() => gesturesOf(given)).toThrow(message));

it('enlarges a zoom to fit the picture, and gives the pointer in the same coordinates', () => {
  const view = new View(SCREEN, { width: 960 });
  expect(view.zoom({ region: [10, 20, 110, 120] })).toEqual({
    box: { x: 20, y: 40, width: 200, height: 200 },
    width: 540,
  });
  expect(() => view.zoom({ region: [10, 20, 961, 120] })).toThrow('not a region of the screenshot');
  expect(view.fromScreen(view.toScreen([333, 77]))).toEqual({ x: 333, y: 77 });
  expect([SCREEN, { width: 1024, height: 768 }].map(fittingWidth)).toEqual([1456, 1024]);
});

const NAMES = {
  pyautogui: `accept add alt altleft altright apps backspace browserback browserfavorites browserforward browserhome
    browserrefresh browsersearch browserstop capslock clear convert ctrl ctrlleft ctrlright decimal del delete divide down
    end enter esc escape execute f1 f24 final fn hanguel hangul hanja help home insert junja kana kanji launchapp1 launchapp2
    launchmail launchmediaselect left modechange multiply nexttrack nonconvert num0 num9 numlock pagedown pageup pause pgdn
    pgup playpause prevtrack print printscreen prntscrn prtsc prtscr return right scrolllock select separator shift
    shiftleft shiftright sleep space stop subtract tab up volumedown volumemute volumeup win winleft winright yen command
    option optionleft optionright`,
  pynput: `alt_l alt_r alt_gr caps_lock cmd cmd_l cmd_r ctrl_l ctrl_r page_down page_up shift_l shift_r media_play_pause
    media_stop media_volume_mute media_volume_down media_volume_up media_previous media_next menu num_lock print_screen
    scroll_lock`,
  browsers: `ArrowUp AltGraph AudioVolumeUp Backquote Backslash BracketLeft Comma ContextMenu ControlRight Digit0 Eject Equal
    IntlBackslash KeyZ MediaPlayPause MediaTrackNext Meta MetaLeft Minus Numpad5 NumpadAdd NumpadEnter OS Period Quote
    Semicolon Slash Copy Paste Undo`,
  X11: 'ISO_Left_Tab KP_Page_Up Hyper_R dead_acute Greek_OMEGA XF86AudioPlay XF86Back EuroSign U20AC 0x1008ff26',
};

it.each(Object.entries(NAMES))('knows the key names of %s', (_source, names) => {
  expect(names.split(/\s+/).filter((name) => !keysymOf(name))).toEqual([]);
});

it.each([
  ['Aacute', [0xc1]],
  ['AACUTE', [0xe1]],
  ['multiply', [0xffaa]],
  ['DownArrow', [0xff54]],
  ['leftarrow', [0xff51]],
  ['META+Page_Down', [0xffeb, 0xff56]],
  ['ctrl++', [0xffe3, 0x2b]],
  ['+', [0x2b]],
  ['Ctrl+Д', [0xffe3, 0x1000434]],
])('reads %s', (text, keysyms) => expect(keysymsOf(splitChord(text))).toEqual(keysyms));
