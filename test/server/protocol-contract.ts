import { randomBytes } from 'node:crypto';
import sharp from 'sharp';
import { afterAll, beforeAll, beforeEach, describe, expect, it } from 'vitest';
import { must, send } from '../support/http.js';
import { openStore, sh } from '../support/system.js';
import { click, recordEvents } from '../support/x11.js';

process.env.CUA_TELEMETRY = 'off';
const { Computer, OSType } = await import('@trycua/computer');

/** `create` makes the image in the store that it gets. Without a desktop, only the mouse and keys are tried. */
export function protocolContract(title, create, { hasDesktop = true } = {}) {
  describe(`@trycua/computer on the gateway of ${title}`, () => {
    let [overlay, api, client, computer] = [];

    beforeAll(async () => {
      const { gilt } = await openStore();
      overlay = await gilt.overlays.start((await create(gilt)).name, { serve: true });
      api = (await overlay.info()).api_url;
      class LocalComputer extends Computer {
        get ip() {
          return api.replace('http://', '');
        }
      }
      client = new LocalComputer({ name: overlay.id, osType: OSType.LINUX });
      await client.run();
      computer = client.interface;
    });
    // The client's one WebSocket lives through all of these.
    beforeEach(() => overlay.reset());
    afterAll(async () => {
      await client?.stop();
      await overlay?.remove();
    });

    it('clicks, drags, scrolls and presses keys on the very pixel', async () => {
      const gives = await recordEvents(overlay);
      await gives(() => computer.leftClick(0, 0), ...click(1, '0,0'));
      await gives(() => computer.rightClick(1023, 767), ...click(3, '1023,767'));
      await gives(() => computer.doubleClick(333.4, 200), ...click(1, '333,200'), ...click(1, '333,200'));
      await sh(overlay, 'xdotool mousemove 10 20');
      await gives(() => computer.leftClick(333, 200), ...click(1, '333,200'));
      await sh(overlay, 'xdotool mousemove 50 60');
      await gives(() => computer.leftClick(), ...click(1, '50,60'));
      await gives(() => computer.dragTo(300, 400, 'middle'), 'down 2 at 50,60', 'up 2 at 300,400');
      const path = [5, 100, 700].map((x) => [x, x]);
      await gives(() => computer.drag(path), 'down 1 at 5,5', 'up 1 at 700,700');
      await gives(() => computer.mouseDown(7, 8).then(() => computer.mouseUp(9, 10)), 'down 1 at 7,8', 'up 1 at 9,10');
      await computer.moveCursor(640, 480);
      await expect.poll(() => computer.getCursorPosition()).toEqual({ x: 640, y: 480 });
      await gives(() => computer.scrollDown(2), 'down 5 at 640,480', 'down 5 at 640,480');
      await gives(() => computer.scroll(0, 1), 'down 4 at 640,480');
      await gives(() => must(api, 'scroll_direction', { direction: 'right' }), 'down 7 at 640,480');
      await expect(computer.leftClick(1024, 5)).rejects.toThrow('1024, 5 is outside the screen of 1024x768');

      // The codes are evdev's. Shift is 1 in the state, and Control 4.
      await gives(() => computer.pressKey('Page_Down'), 'key 117 with 0');
      await gives(() => computer.pressKey('A'), 'key 50 with 0', 'key 38 with 1');
      await gives(() => computer.hotkey('CTRL', 'A'), 'key 37 with 0', 'key 38 with 4');
      await gives(() => computer.hotkey('ctrl', 'shift', 'a'), 'key 37 with 0', 'key 50 with 4', 'key 38 with 5');
      await gives(() => computer.keyDown('ctrl'), 'key 37 with 0');
      await gives(() => computer.pressKey('end').then(() => computer.keyUp('ctrl')), 'key 115 with 4');
      await gives(() => computer.pressKey('end'), 'key 115 with 0');
      await expect(computer.pressKey('hyperspace')).rejects.toThrow('Unknown key: hyperspace');

      // As cua-sandbox sends them.
      const scroll = { x: 500, y: 300, scroll_x: 0, scroll_y: 3 };
      await gives(() => must(api, 'scroll', scroll), ...Array(3).fill('down 4 at 500,300'));
      await gives(() => must(api, 'left_click', { x: 5, y: 6, button: 'right' }), ...click(3, '5,6'));
      const shifted = { x: 7, y: 8, modifiers: ['shift'] };
      await gives(() => must(api, 'left_click', shifted), 'key 50 with 0', 'down 1 at 7,8 with 1', 'up 1 at 7,8');
      expect((await gives(() => send(api, 'left_click', { coordinate: [5, 5] }))).error).toContain('"coordinate"');
      const small = Buffer.from((await must(api, 'screenshot', { width: 512 })).image_data, 'base64');
      expect(await sharp(small).metadata()).toMatchObject({ width: 512, height: 384 });
    });

    if (!hasDesktop) return;

    async function openEditor() {
      await computer.writeText('my notes.txt', '');
      const { pid } = await must(api, 'launch', { app: 'mousepad', args: ['my notes.txt'] });
      const title = async () => send(api, 'get_active_window_title');
      await expect.poll(title).toMatchObject({ result: expect.stringContaining('my notes.txt') });
      return { pid, ...(await must(api, 'get_current_window_id')) };
    }

    it('shows the screen as it is now, as PNG and JPEG', async () => {
      const clean = await computer.screenshot();
      expect(await computer.getScreenSize()).toEqual({ width: 1024, height: 768 });
      expect(clean.equals(await overlay.screenshot())).toBe(true);
      const jpeg = await must(api, 'screenshot', { format: 'jpg', quality: 40 });
      expect(await sharp(Buffer.from(jpeg.image_data, 'base64')).metadata()).toMatchObject({
        format: 'jpeg',
        width: 1024,
      });
      await openEditor();
      // Built from changes alone, it must come to what a new connection sees.
      const isRight = async (shot) => !shot.equals(clean) && shot.equals(await overlay.screenshot());
      await expect.poll(async () => isRight(await computer.screenshot())).toBe(true);
      await overlay.reset();
      expect((await computer.screenshot()).equals(clean)).toBe(true);
    });

    it('types accents and CJK into an editor, also with Caps Lock on, and shares the clipboard', async () => {
      await openEditor();
      // More characters than the keyboard has spare keys.
      const many = Array.from({ length: 80 }, (_, index) => String.fromCodePoint(0x4e00 + index * 7)).join('');
      const text = `Hello, "W" <a|b> $(id) ~ É é ñ ß €\n漢字かな한글 ${many} 🙂\tend`;
      await computer.pressKey('caps_lock');
      await computer.typeText(text);
      await computer.pressKey('caps_lock');
      await computer.setClipboard(' pasted ü 中');
      await computer.hotkey('ctrl', 'v');
      await expect
        .poll(async () => {
          await computer.hotkey('ctrl', 's');
          return computer.readText('~/my notes.txt').catch(String);
        })
        .toBe(`${text} pasted ü 中`);
      await computer.hotkey('ctrl', 'a');
      await computer.hotkey('ctrl', 'c');
      await expect.poll(() => computer.copyToClipboard()).toBe(`${text} pasted ü 中`);
    });

    it('runs commands and handles files', async () => {
      expect(await computer.runCommand('id -un; echo é >&2; exit 3')).toEqual(['user\n', 'é\n']);
      expect(await must(api, 'shell', { command: 'exit 3', timeout: null })).toMatchObject({ return_code: 3 });
      const slow = await send(api, 'run_command', { command: 'sleep 7100', timeout: 1 });
      expect(slow).toMatchObject({ success: false, return_code: -1, error: 'Command timed out after 1s' });

      const [folder, file, bytes] = ['~/a $b/-c', '~/a $b/-c/é\n.bin', randomBytes(5_500_000)];
      await computer.createDir(folder);
      await computer.writeBytes(file, bytes);
      await computer.writeText('-rf', 'one ');
      await computer.writeText('-rf', 'twö', 'utf8', true);
      expect((await computer.readBytes(file)).equals(bytes)).toBe(true);
      expect(await computer.readBytes(file, 10, 5)).toEqual(bytes.subarray(10, 15));
      expect(await must(api, 'read_file', { path: '/home/user/-rf' })).toEqual({ content: 'one twö' });
      expect([await computer.listDir(folder), await computer.getFileSize(file)]).toEqual([['é\n.bin'], bytes.length]);
      const kinds = [file, folder].flatMap((path) => [computer.fileExists(path), computer.directoryExists(path)]);
      expect(await Promise.all(kinds)).toEqual([true, false, false, true]);
      await expect(computer.deleteDir(folder)).rejects.toThrow('not empty');
      await expect(computer.writeText('/etc/mine', 'x')).rejects.toThrow('Permission denied');
      await computer.deleteFile(file);
      await computer.deleteDir(folder);
      await expect(computer.listDir(folder)).rejects.toThrow('No such file');
      await sh(overlay, 'truncate -s 1G big');
      expect(await must(api, 'read_bytes', { path: 'big', offset: 2 ** 30 - 1 })).toEqual({ content_b64: 'AA==' });
    });

    it('launches, opens and arranges windows', async () => {
      const { pid, ...window } = await openEditor();
      expect(await sh(overlay, `cat /proc/${pid}/comm`)).toBe('mousepad');
      expect((await must(api, 'get_window_name', window)).name).toContain('my notes.txt');
      expect(await overlay.desktop.windows()).toContainEqual({
        id: window.window_id,
        title: expect.stringContaining('my notes.txt'),
        ...(await must(api, 'get_active_window_bounds')).bounds,
      });
      expect(await must(api, 'get_desktop_environment')).toEqual({ environment: 'xfce' });
      const becomes = (command, expected, params = window) =>
        expect.poll(() => must(api, command, params)).toEqual(expected);
      await must(api, 'set_window_position', { ...window, x: 100, y: 80 });
      await must(api, 'set_window_size', { ...window, width: 500, height: 300 });
      await becomes('get_window_position', { x: 100, y: 80 });
      await becomes('get_window_size', { width: 500, height: 300 });
      await must(api, 'maximize_window', window);
      await becomes('get_window_size', { width: 1024, height: expect.any(Number) });
      await must(api, 'minimize_window', window);
      await expect.poll(() => send(api, 'get_current_window_id')).not.toMatchObject(window);
      await must(api, 'activate_window', window);
      await becomes('get_current_window_id', window, {});
      await must(api, 'close_window', window);
      await becomes('get_application_windows', { windows: [] }, { app: 'MOUSEPAD' });
      expect((await send(api, 'get_window_name', window)).error).toContain('Window not found');

      await must(api, 'open', { target: '~/Documents' });
      await becomes('get_application_windows', { windows: [expect.any(Number)] }, { app: 'documents' });
      await computer.writeText('a letter.txt', 'Hello');
      await must(api, 'open', { target: 'a letter.txt' });
      await becomes('get_application_windows', { windows: [expect.any(Number)] }, { app: 'a letter.txt - Mousepad' });
      expect((await send(api, 'open', { target: 'nothing.txt' })).error).toBe('open: nothing.txt does not exist');
      expect((await send(api, 'launch', { app: 'nosuch --flag' })).error).toContain('nosuch is not installed');
      await expect(computer.getAccessibilityTree()).rejects.toThrow('include: accessibility');
    });
  });
}
