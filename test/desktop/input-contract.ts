import fc from 'fast-check';
import { afterAll, beforeAll, beforeEach, describe, expect, it } from 'vitest';
import { openStore, sh } from '../support/system.js';
import { CONNECT_TO_X, click, recordEvents, untilWindow } from '../support/x11.js';

const SECOND_GROUP = `perl -e '${CONNECT_TO_X}
  syswrite X, pack "C x v v x2 a12", 98, 5, 9, "XKEYBOARD";
  read X, $reply, 32; $opcode = unpack "x9 C", $reply;
  syswrite X, pack("C C v v v", $opcode, 0, 2, 1, 0) . pack("C C v v C4 x6", $opcode, 5, 4, 0x100, 0, 0, 1, 1) . pack "C x v", 43, 1;
  read X, $reply, 64'`;
const LAYOUTS = ['us', 'fr', 'de', 'ru', 'us -variant dvorak', 'us -variant intl', `us,ru; ${SECOND_GROUP}`];
const ALPHABET = [...' !"#$%&\'()*+,-./0189:;<=>?@AQWZ[\\]^_`aqwz{|}~\t\néÉèüßñ€£µ§°дДяЁλΩ漢か🙂'];

/** `terminal` is a command that runs the rest of its arguments in a window with the title "typed". */
export function inputContract(title, create, terminal) {
  describe(`input to ${title}`, () => {
    let [gilt, overlay, desktop] = [];
    beforeAll(async () => {
      ({ gilt } = await openStore());
      overlay = await gilt.overlays.start((await create(gilt)).name, { network: 'none' });
      desktop = overlay.desktop;
    });
    beforeEach(() => overlay.reset());
    afterAll(() => overlay?.remove());

    /** Opens the terminal. The result checks what an action types into it. */
    async function openTerminal() {
      const argv = [...terminal, 'sh', '-c', 'stty -icanon -isig -ixon; exec cat >typed'];
      await overlay.spawn(argv, { env: { LC_ALL: 'C.UTF-8' } });
      await sh(overlay, `${untilWindow('typed')}; until [ -e typed ]; do sleep 0.1; done`);
      await overlay.step({ action: 'left_click', coordinate: [300, 300] });
      let all = '';
      return async (action, text) => {
        await action();
        all += text;
        await expect.poll(() => overlay.readFile('typed', 'utf8'), { timeout: 30_000 }).toBe(all);
      };
    }
    const presses = async (...keys) => {
      for (const key of keys) await desktop.press(key);
    };

    it('types random text under any layout, whichever keys are held or locked', async () => {
      const types = await openTerminal();
      const texts = fc.array(fc.constantFrom(...ALPHABET), { minLength: 20, maxLength: 50 }).map((all) => all.join(''));
      const cases = fc.tuple(texts, fc.subarray(['shift', 'ctrl']), fc.subarray(['Caps_Lock', 'Num_Lock']));
      for (const [index, layout] of LAYOUTS.entries()) {
        await sh(overlay, `setxkbmap -variant '' ${layout}`);
        const property = fc.asyncProperty(cases, async ([text, held, locked]) => {
          await presses(...locked);
          for (const key of held) await desktop.keyDown(key);
          await types(() => desktop.type(text), text);
          for (const key of held) await desktop.keyUp(key);
          await presses(...locked);
        });
        await fc.assert(property, { seed: index, numRuns: 3, endOnFailure: true });
      }
    });

    it('presses the key that a name means under any layout, with held modifiers and locks', async () => {
      const types = await openTerminal();
      await desktop.keyDown('shift');
      await types(() => presses('a', '1', '?'), 'A!?');
      await types(() => desktop.type('b').then(() => presses('b')), 'bB');
      await desktop.keyUp('shift');
      await types(() => presses('Caps_Lock', 'a', 'A', '1', 'capslock', 'a'), 'AA1a');
      const names = ['slash', 'equal', 'KP_0', 'num1', 'Numpad2', 'KeyQ', 'Digit3', 'Cyrillic_de', 'eacute', 'ctrl+a'];
      for (const layout of ['us', 'fr', 'ru', LAYOUTS.at(-1)]) {
        await sh(overlay, `setxkbmap ${layout}`);
        await types(() => presses('a', ...names), 'a/=012q3дé\x01');
      }
    });

    it('holds modifiers for a click, has five buttons, and follows the size of the screen', async () => {
      const gives = await recordEvents(overlay);
      const held = { keys: ['ctrl', 'shift'] };
      await gives(
        () => desktop.click(9, 9, held),
        'key 37 with 0',
        'key 50 with 4',
        'down 1 at 9,9 with 5',
        'up 1 at 9,9',
      );
      await gives(() => desktop.click(1, 2, { button: 'back' }), 'down 8 at 1,2');
      await gives(() => desktop.scroll(3, 4, { down: 1, right: -1 }), 'down 5 at 3,4', 'down 6 at 3,4');
      await gives(
        () =>
          desktop.drag([
            [5, 5],
            [50, 60],
          ]),
        'down 1 at 5,5',
        'up 1 at 50,60',
      );
      await gives(() => presses('browserback', 'ContextMenu'), 'key 166 with 0', 'key 135 with 0');
      // The helper is started again, and the keys that it held stay down.
      await gives(() => desktop.keyDown('ctrl'), 'key 37 with 0');
      await sh(overlay, 'kill $(grep -l "^gilt-input" /proc/[0-9]*/cmdline | cut -d/ -f3); sleep 2');
      await gives(() => desktop.press('End').then(() => desktop.keyUp('ctrl')), 'key 115 with 4');
      await gives(() => desktop.click(1000, 700), ...click(1, '1000,700'));
      await sh(overlay, 'xrandr --size 640x480; sleep 1');
      await expect(desktop.click(1000, 700)).rejects.toThrow('outside the screen of 640x480');
    });

    it('carries a clipboard of any size, and gives up on an owner that is frozen', async () => {
      expect(await desktop.clipboard()).toBe('');
      for (const text of ['x'.repeat(1_048_576), 'é 漢\n'.repeat(300_000), '']) {
        await desktop.clipboard(text);
        expect((await desktop.clipboard()) === text).toBe(true);
      }
      await sh(overlay, 'kill -STOP $(grep -l "^gilt-clipboard" /proc/[0-9]*/cmdline | cut -d/ -f3)');
      await expect(desktop.clipboard()).rejects.toThrow('The program that owns the clipboard does not answer');
    });

    if (!title.includes('VM')) return;

    it('lets go of a key in a fork that was held when the snapshot was taken', async () => {
      await openTerminal();
      await desktop.keyDown('shift');
      await overlay.snapshot('with-shift');
      await using fork = await gilt.overlays.fork('with-shift');
      await gilt.snapshots.delete('with-shift');
      await fork.desktop.press('a');
      await fork.desktop.keyUp('shift');
      await fork.desktop.press('a');
      await expect.poll(() => fork.readFile('typed', 'utf8')).toBe('Aa');
    });
  });
}
