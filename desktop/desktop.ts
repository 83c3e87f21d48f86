import type { ExecResult } from '../machine/exec.js';
import { GuestFiles } from '../machine/files/guest-files.js';
import type { Machine, MachineRef } from '../machine/machine.js';
import type { Point } from '../machine/transport.js';
import { VerbRunner } from '../machine/verb-runner.js';
import { type Accessible, readTree } from './accessibility.js';
import type { Button, Input } from './input.js';
import { keysFor } from './keys.js';
import { encodeFrame, type PictureOptions } from './pictures.js';
import type { Screen, Screens } from './screens.js';
import { Windows } from './windows.js';

/**
 * The screen, mouse, keyboard, clipboard and windows of one machine. A reset in the middle of a call fails the call
 * instead of moving it to the next machine. Where a call takes no point, it acts where the pointer is.
 */
export class Desktop {
  readonly windows: Windows;
  readonly files: GuestFiles;
  readonly #verbs: VerbRunner;
  readonly #screen: () => Promise<Screen>;

  constructor({ id, attach }: MachineRef, screens: Screens) {
    this.#verbs = new VerbRunner(attach);
    this.#screen = () => screens.of(id, () => this.machine());
    this.windows = new Windows(this.#verbs);
    this.files = new GuestFiles(this.#verbs);
  }

  machine(): Promise<Machine> {
    return this.#verbs.machine();
  }

  async screenshot(options?: PictureOptions): Promise<Buffer> {
    return encodeFrame(await (await this.#screen()).display.capture(), options);
  }

  async size(): Promise<{ width: number; height: number }> {
    const { width, height } = await (await this.#screen()).display.capture();
    return { width, height };
  }

  /** Only the guest knows this, since a person or a program may have moved the pointer. */
  async pointer(): Promise<Point> {
    return (await this.#verbs.numbers('pointer')) as Point;
  }

  move(point: Point): Promise<void> {
    return this.#act((input) => input.move(point));
  }

  click(button: Button, count: number, point?: Point): Promise<void> {
    return this.#actAt(point, (input, at) => input.click(at, button, count));
  }

  button(button: Button, isDown: boolean, point?: Point): Promise<void> {
    return this.#actAt(point, (input, at) => input.button(at, button, isDown));
  }

  drag(from: Point | undefined, path: Point[], button: Button, durationMs: number): Promise<void> {
    return this.#actAt(from, (input, at) => input.drag([at, ...path], button, durationMs));
  }

  /** In notches of the wheel. */
  scroll(right: number, up: number): Promise<void> {
    return this.#actAt(undefined, async (input, at) => {
      await input.scroll(at, up);
      // QEMU's VNC server has no such wheel.
      if (right !== 0) await this.#verbs.read('scroll-sideways', [right > 0 ? 'right' : 'left', Math.abs(right)]);
    });
  }

  /** In the guest where that can be done, since it knows its keyboard's layout and can type what that lacks. */
  type(text: string): Promise<void> {
    return this.#act(async (input) => {
      if (input.quirks.pasteKeys || !(await this.#takesCommands()))
        await input.type(text, (part) => this.setClipboard(part));
      else await this.#verbs.read('type', [text]);
    });
  }

  /** Takes a key's name, a character, or a shortcut such as `ctrl+c`. */
  press(key: string): Promise<void> {
    if (keysFor(key)) return this.hotkey([key]);
    return /^\P{C}$/u.test(key) ? this.type(key) : this.hotkey(key.split(/\+(?=.)/));
  }

  hotkey(keys: string[]): Promise<void> {
    return this.#act((input) => input.press(keys));
  }

  key(key: string, isDown: boolean): Promise<void> {
    return this.#act((input) => input.keys([key], isDown));
  }

  async clipboard(): Promise<string> {
    return `${await this.#verbs.read('get-clipboard')}`;
  }

  async setClipboard(text: string): Promise<void> {
    await this.#verbs.read('set-clipboard', [], text);
  }

  async tree(): Promise<Accessible> {
    return readTree(await this.machine());
  }

  /** The desktop environment's name, in lower case. */
  async environment(): Promise<string> {
    return (await this.#verbs.line('environment')).toLowerCase() || 'unknown';
  }

  /** Runs a line in the system's own shell. */
  run(line: string, timeoutMs: number): Promise<ExecResult> {
    return this.#verbs.exec('run', [line], { timeoutMs });
  }

  /** Opens a file or a URL in its usual program. */
  async open(target: string): Promise<void> {
    await this.#verbs.read('open', [target]);
  }

  /** Returns the process id. Without `args`, `program` is a whole command line. */
  async launch(program: string, args: string[]): Promise<number> {
    return Number(await this.#verbs.line(args.length > 0 ? 'launch' : 'launch-line', program, ...args));
  }

  /** Resolves once the display has taken all that `gesture` sent. */
  async #act(gesture: (input: Input) => Promise<void>): Promise<void> {
    const { input } = await this.#screen();
    await input.inTurn(() => gesture(input));
  }

  #actAt(point: Point | undefined, gesture: (input: Input, point: Point) => Promise<void>): Promise<void> {
    return this.#act(async (input) =>
      gesture(input, point ?? ((await this.#takesCommands()) ? await this.pointer() : input.lastPoint)),
    );
  }

  async #takesCommands(): Promise<boolean> {
    return (await this.machine()).settings.control !== 'none';
  }
}
