import { mkdirSync, writeFileSync } from 'node:fs';
import { PNG } from 'pngjs';
import { describe, expect, it } from 'vitest';
import { packageFile } from '../../host/package-files.js';
import { openStore, recipeFile, sh } from '../support/system.js';
import { windowNames } from '../support/x11.js';

const APPS = `
  name: apps
  from: { image: linux-docker }
  include: [firefox, chromium, libreoffice, gimp, vlc, thunderbird, blender]`;
const MORE_APPS = `
  name: more-apps
  from: { image: linux-docker }
  display: { size: 1280x1024 }
  include: [okular, gnucash, krita, qgis, calibre, freecad, inkscape, kdenlive, audacity, scribus]`;
const GNOME = '{ name: gnome, platform: linux-docker, from: { debian: trixie }, include: gnome }';
const DESKTOP_WINDOWS = ['Desktop', 'Xfwm4', 'xfce4-panel', 'mutter guard window'];

/** A dialog may follow the main window, so this waits until the guest has nothing left to do for two seconds. */
const SETTLE = `
  ticks() { cat /proc/[0-9]*/stat 2>/dev/null | sed 's/.*) //' | awk '{ sum += $12 + $13 } END { print sum }'; }
  now=$(ticks)
  until before=$now; sleep 2; now=$(ticks); [ $now -ge $before ] && [ $now -le $((before + 20)) ]; do :; done`;

/** Only the first call for a recipe builds it. */
async function start(recipe) {
  const { gilt } = await openStore();
  const { name } = await gilt.images.create(recipeFile(recipe));
  return gilt.overlays.start(name, { network: 'none' });
}

/** xdotool also sees splash screens, but not a window that has only a UTF-8 title, as Krita's has. */
async function windowsOf(overlay) {
  const managed = await sh(
    overlay,
    `until list=$(wmctrl -l); do sleep 0.2; done; echo "$list" | tr -s ' ' | cut -d ' ' -f 4-`,
  );
  const names = await windowNames(overlay);
  return [...names, ...managed.split('\n').filter((title) => !names.includes(title))].filter(
    (name) => name && !DESKTOP_WINDOWS.includes(name),
  );
}

/** Starts an app, expects its main window and no other, and returns the id of its process session. */
async function open(overlay, command, title) {
  const session = await sh(overlay, `setsid ${command} >/dev/null 2>&1 & echo $!`);
  const main = expect.stringMatching(title);
  await expect.poll(() => windowsOf(overlay), { timeout: 180_000, interval: 300 }).toContainEqual(main);
  await sh(overlay, SETTLE);
  expect(await windowsOf(overlay)).toEqual([main]);
  return session;
}

function menuCommandOf(overlay, entry) {
  return sh(overlay, `sed -n '/^Exec=/ { s/^Exec=//; s/ %.//; p; q }' /usr/share/applications/${entry}.desktop`);
}

/** The darkest and the lightest value of any colour channel in a part of a screenshot. */
function rangeOf(png, [left, top, right, bottom]) {
  const { width, data } = PNG.sync.read(png);
  const values = new Set();
  for (let y = top; y < bottom; y++)
    for (let x = left; x < right; x++) for (const channel of [0, 1, 2]) values.add(data[(y * width + x) * 4 + channel]);
  return { darkest: Math.min(...values), lightest: Math.max(...values) };
}

describe('the apps', () => {
  // Some prompts are drawn inside the main window. They would cover the part of the screen that is given here.
  it.each([
    ['firefox', 'firefox-esr', /^Mozilla Firefox$/, [10, 145, 1010, 740]],
    ['chromium', 'chromium', /^New Tab - Chromium$/, [20, 135, 1000, 380]],
    ['libreoffice --writer', 'libreoffice-writer', /^Untitled 1 . LibreOffice Writer$/, [200, 210, 800, 700]],
    ['libreoffice --calc', 'libreoffice-calc', /^Untitled 1 . LibreOffice Calc$/],
    ['libreoffice --impress', 'libreoffice-impress', /^Untitled 1 . LibreOffice Impress$/],
    ['gimp', 'gimp', /^GNU Image Manipulation Program$/],
    ['vlc', 'vlc', /^VLC media player$/],
    ['thunderbird', 'thunderbird', /^Home - Mozilla Thunderbird$/, [620, 140, 1010, 730]],
    ['blender', 'blender', /^\(Unsaved\) - Blender [\d.]+$/, [300, 190, 500, 240]],
  ])('%s opens with no prompt, and again from its menu entry after a kill', async (command, entry, title, blank) => {
    await using overlay = await start(APPS);
    await sh(overlay, 'xdotool mousemove 1000 5');
    const menuCommand = await menuCommandOf(overlay, entry);
    for (const line of [command, menuCommand]) {
      const session = await open(overlay, line, title);
      if (blank) {
        const { darkest, lightest } = rangeOf(await overlay.screenshot(), blank);
        expect(lightest - darkest).toBeLessThan(50);
      }
      await sh(overlay, `pkill -KILL --session ${session}`);
      await expect.poll(() => windowsOf(overlay)).toEqual([]);
    }
  });

  it("chromium's own processes wait for it as long as an emulated VM needs", async () => {
    await using overlay = await start(APPS);
    await open(overlay, 'chromium', /Chromium$/);
    expect(await sh(overlay, 'pgrep -af [N]etworkService')).toContain('--ipc-connection-timeout=600');
  });

  it('vlc plays sound with no sound card', async () => {
    await using overlay = await start(APPS);
    // Ten minutes of 8-bit samples, after the header of an AU file.
    await sh(overlay, `perl -e 'print ".snd", pack("N5", 24, 4.8e6, 2, 8000, 1), "\\0" x 4.8e6' >silence.au`);
    await open(overlay, 'vlc silence.au', /^silence\.au - VLC media player$/);
  });
});

it.each([
  ['audacity', /^Audacity$/],
  ['calibre-gui', /^calibre . \|\| Calibre Library \|\|$/],
  ['org.freecad.FreeCAD', /^FreeCAD [\d.]+$/],
  ['gnucash', /^Unsaved Book.* - GnuCash$/],
  ['org.inkscape.Inkscape', /^New document 1 - Inkscape$/],
  ['org.kde.kdenlive', /^Untitled .* Kdenlive$/],
  ['org.kde.krita', /^Krita$/],
  ['org.kde.okular', /^Okular$/],
  ['org.qgis.qgis', /^Untitled Project . QGIS$/],
  ['scribus', /^Scribus [\d.]+$/],
])('the menu entry %s opens its main window, drawn and with no dialog', async (entry, title) => {
  await using overlay = await start(MORE_APPS);
  await open(overlay, await menuCommandOf(overlay, entry), title);
  await sh(overlay, 'wmctrl -r :ACTIVE: -b add,maximized_vert,maximized_horz');
  await sh(overlay, SETTLE);
  const picture = await overlay.screenshot();
  mkdirSync(packageFile('out/apps'), { recursive: true });
  writeFileSync(packageFile('out/apps', `${entry}.png`), picture);
  // The menu bar has dark letters on a light ground, or the reverse.
  const { darkest, lightest } = rangeOf(picture, [5, 55, 300, 72]);
  expect(lightest - darkest).toBeGreaterThan(100);
});

describe('the gnome desktop', () => {
  it('is drawn when it is called ready, outside the overview, and looks the same after a reset', async () => {
    await using overlay = await start(GNOME);
    const first = await overlay.screenshot();
    // The top bar is black, with a white button. In the overview, the edge below it is grey instead of blue.
    expect(rangeOf(first, [100, 0, 900, 30])).toEqual({ darkest: 0, lightest: 0 });
    expect(rangeOf(first, [0, 0, 100, 30]).lightest).toBeGreaterThan(200);
    const edge = rangeOf(first, [5, 400, 6, 401]);
    expect(edge.lightest - edge.darkest).toBeGreaterThan(30);

    await sh(overlay, SETTLE);
    expect((await overlay.screenshot()).equals(first)).toBe(true);
    expect(await windowsOf(overlay)).toEqual([]);
    const facts = 'id -un; sudo -n id -un; locale charmap; gsettings get org.gnome.desktop.session idle-delay';
    expect(await sh(overlay, facts)).toBe('user\nroot\nUTF-8\nuint32 0');
    await overlay.reset();
    expect((await overlay.screenshot()).equals(first)).toBe(true);
  });

  it.each([
    ['gnome-terminal', /^user@gilt: ~$/],
    ['nautilus', /^Home$/],
    ['gnome-text-editor', /^New Document.* - Text Editor$/],
  ])('draws %s', async (command, title) => {
    await using overlay = await start(GNOME);
    await open(overlay, command, title);
    // A window can be mapped and yet show only the wallpaper.
    expect(rangeOf(await overlay.screenshot(), [500, 380, 520, 400]).lightest).toBeGreaterThan(200);
  });
});
