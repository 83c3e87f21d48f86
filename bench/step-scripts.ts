import { setTimeout as sleep } from 'node:timers/promises';
import { packageFile } from '../host/package-files.js';
import { poll } from '../host/waiting.js';
import type { Overlay } from '../index.js';
import { mustRun } from './measure.js';

/** What an agent might do in one program, on a screen of 1024x768. A VM gets the first steps of each. */
export interface Script {
  name: string;
  open(overlay: Overlay): Promise<void>;
  steps: object[];
}

const key = (text: string): object => ({ action: 'key', text });
const type = (text: string): object => ({ action: 'type', text });
const at = (action: string, x: number, y: number): object => ({ action, coordinate: [x, y] });
const click = (x: number, y: number): object => at('left_click', x, y);
const scroll = (scroll_direction: string, scroll_amount: number): object => ({
  ...at('scroll', 600, 500),
  scroll_direction,
  scroll_amount,
});

async function show(overlay: Overlay, argv: string[], title: string): Promise<void> {
  await overlay.spawn(argv);
  const isShown = async (): Promise<boolean> =>
    (await overlay.desktop.windows()).some((window) => window.title.includes(title));
  await poll({ what: title, timeoutMs: 900_000, minPauseMs: 1000 }, isShown);
  await mustRun(overlay, 'wmctrl', '-r', title, '-b', 'add,maximized_vert,maximized_horz');
  // A program has more to do in its first seconds, which belongs to no step.
  await overlay.desktop.settle({ timeoutMs: 300_000 });
  await sleep(10_000);
}

const CHROMIUM: Script = {
  name: 'Chromium',
  async open(overlay) {
    await overlay.upload(packageFile('bench/office/site'), 'site');
    await overlay.spawn(['perl', 'server.pl'], { cwd: 'site' });
    await show(overlay, ['chromium', '--test-type', 'http://127.0.0.1:8080/'], 'Form');
  },
  steps: [
    ...[click(120, 204), type('Northwind Traders'), click(120, 254), key('Down'), key('Return'), click(30, 298)],
    ...[click(120, 404), click(120, 504), click(120, 454), key('Return'), click(120, 354), scroll('down', 5)],
    ...[key('ctrl+t'), key('ctrl+w'), key('Home'), click(120, 204), type('17'), key('BackSpace'), key('ctrl+a')],
    ...[key('Delete'), click(700, 500), key('Page_Down'), key('End'), scroll('up', 10), key('ctrl+f')],
    ...[type('Order 150'), key('Return'), key('Escape'), key('Home'), at('double_click', 60, 280)],
    ...[at('right_click', 700, 500), key('Escape'), click(75, 144), key('alt+Left'), key('alt+Right'), click(120, 504)],
    ...[click(120, 504), key('ctrl+l'), type('127.0.0.1:8080/orders.html'), key('Return'), key('F5'), click(375, 144)],
    ...[key('ctrl+t'), key('ctrl+Tab'), key('ctrl+2'), key('ctrl+w'), click(75, 144), key('Tab'), click(120, 404)],
    at('mouse_move', 800, 600),
  ],
};

const LIBREOFFICE: Script = {
  name: 'LibreOffice',
  async open(overlay) {
    await mustRun(
      overlay,
      'sh',
      '-c',
      'seq 5000 | paste -d, - - - - - >figures.csv; soffice --headless --convert-to ods figures.csv',
    );
    await show(overlay, ['soffice', 'figures.ods'], 'figures.ods');
  },
  steps: [
    ...[click(250, 300), type('42\n'), key('Down'), key('ctrl+b'), click(550, 250), type('=SUM(A1:E1000)\n')],
    ...[key('ctrl+z'), scroll('down', 5), key('ctrl+Home'), key('ctrl+1'), key('Escape'), click(62, 68), key('Escape')],
    ...[key('shift+ctrl+End'), key('ctrl+s'), key('ctrl+Home'), key('Right'), key('shift+Down'), key('ctrl+d')],
    ...[click(630, 350), type('=B1*2\n'), key('Up'), key('Delete'), key('Page_Down'), key('Page_Up')],
    ...[at('right_click', 330, 400), key('Escape'), at('double_click', 170, 350), type('5'), key('Return')],
    { action: 'left_click_drag', start_coordinate: [90, 250], coordinate: [330, 400] },
    ...[key('ctrl+i'), key('ctrl+h'), type('77'), key('Return'), key('Escape'), key('ctrl+End'), key('ctrl+Home')],
    ...[key('alt+d'), key('Down'), key('Escape'), key('F2'), key('Escape'), key('Tab'), type('Total'), key('Tab')],
    ...[key('ctrl+z'), key('ctrl+y'), scroll('down', 20), key('ctrl+s')],
  ],
};

export const SCRIPTS: Script[] = [CHROMIUM, LIBREOFFICE];
