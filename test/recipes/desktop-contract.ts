import { setTimeout as sleep } from 'node:timers/promises';
import { PNG } from 'pngjs';
import { describe, expect, it } from 'vitest';
import { DisplayClient } from '../../desktop/display-client.js';
import { openStore, sh } from '../support/system.js';
import { untilWindow, windowNames } from '../support/x11.js';

export function looksOf(png) {
  const { width, height, data } = PNG.sync.read(png);
  const pixel = (x, y) => [...data.subarray((y * width + x) * 4, (y * width + x) * 4 + 3)];
  const [red, , blue] = pixel(width - 100, height - 100);
  return { width, height, hasPanel: Math.min(...pixel(width - 100, 15)) > 200, hasWallpaper: blue > red + 30 };
}

export function desktopContract(image, engine) {
  describe(`the ${image} desktop, with ${engine}`, () => {
    it('is drawn when it is called ready, and looks the same after a reset', async () => {
      const { gilt } = await openStore({ engine });
      await gilt.images.create(image);
      await using overlay = await gilt.overlays.start(image);
      const first = await overlay.screenshot();
      expect(looksOf(first)).toEqual({ width: 1024, height: 768, hasPanel: true, hasWallpaper: true });
      await sleep(3000);
      expect((await overlay.screenshot()).equals(first)).toBe(true);
      const windows = (await windowNames(overlay)).filter((name) => name !== 'Xfwm4');
      expect(new Set(windows)).toEqual(new Set(['Desktop', 'xfce4-panel']));

      await sh(overlay, `setsid -f thunar >/dev/null 2>&1; ${untilWindow('Thunar')}`);
      await expect.poll(async () => (await overlay.screenshot()).equals(first)).toBe(false);
      // The second reset takes another path, through a standby.
      for (let count = 0; count < 2; count++) {
        await overlay.reset();
        expect((await overlay.screenshot()).equals(first)).toBe(true);
      }
    });

    it('has a user with sudo and a UTF-8 locale, whose terminal takes the mouse and keyboard', async () => {
      const { gilt } = await openStore({ engine });
      await using overlay = await gilt.overlays.start(image);
      const facts =
        'id -un; sudo -n id -un; locale charmap; echo $DISPLAY; fc-match monospace family; pgrep -f "[s]creensaver" || true';
      expect(await sh(overlay, facts)).toBe('user\nroot\nUTF-8\n:0\nDejaVu Sans Mono');

      using display = await DisplayClient.open(await overlay.connect('screen'));
      // The panel's first launcher.
      for (const buttons of [0, 0, 1, 0]) {
        display.pointer(122, 15, buttons);
        await sleep(500);
      }
      await sh(overlay, untilWindow('user@gilt'));
      for (const keysym of [...Buffer.from('touch typed'), 0xff0d]) {
        for (const down of [true, false]) display.key(keysym, down);
        await sleep(100);
      }
      await expect.poll(() => sh(overlay, 'ls')).toContain('typed');
    });

    it('has a setting in a commit that follows at once, and goes on', async () => {
      const { gilt } = await openStore({ engine });
      await using overlay = await gilt.overlays.start(image, { network: 'none' });
      const setting = 'xfconf-query --channel xfce4-desktop --property /gilt-test';
      await sh(overlay, `${setting} --create --type string --set changed`);
      await overlay.commit(`${image}-changed`);
      await using child = await gilt.overlays.start(`${image}-changed`, { network: 'none', cold: true });
      expect([await sh(child, setting), await sh(overlay, setting)]).toEqual(['changed', 'changed']);
    });

    it('kills what a timed-out command started through sudo', async () => {
      const { gilt } = await openStore({ engine });
      await using overlay = await gilt.overlays.start(image);
      const { timedOut, stdout } = await overlay.exec(['sudo', 'sh', '-c', 'echo started; sleep 7000'], {
        timeoutMs: 8000,
      });
      expect([timedOut, `${stdout}`, await sh(overlay, 'pgrep -fx "sleep 7000" || true')]).toEqual([
        true,
        'started\n',
        '',
      ]);
    });
  });
}
