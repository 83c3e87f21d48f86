import { messageOf } from '../host/errors.js';
import { mapParallel } from '../host/parallel.js';
import { poll } from '../host/waiting.js';
import type { ExecResult } from '../machine/exec.js';
import { outputOf, type VerbRunner } from '../machine/verb-runner.js';
import type { Box } from './canvas.js';
import type { WindowInfo } from './types.js';

const LOST_WINDOW = /^X Error of failed request: +Bad(Window|Drawable)/m;

export type WindowAction = 'resize' | 'move' | 'minimize' | 'maximize' | 'activate' | 'close';

/** A desktop's windows, by their ids. */
export class Windows {
  readonly #verbs: VerbRunner;

  constructor(verbs: VerbRunner) {
    this.#verbs = verbs;
  }

  async active(): Promise<number> {
    return Number(await this.#verbs.line('active-window'));
  }

  /** Those with `text` in their title, in any case. */
  async titled(text: string): Promise<number[]> {
    return (await this.#titles())
      .filter(({ title }) => title.toLowerCase().includes(text.toLowerCase()))
      .map(({ id }) => id);
  }

  /** One that closes meanwhile is left out. */
  async list(): Promise<WindowInfo[]> {
    const found = await mapParallel(await this.#titles(), 4, async (window) => {
      const place = await this.geometry(window.id).catch((error) => {
        if (!/Window not found/.test(messageOf(error))) throw error;
      });
      return place ? [{ ...window, ...place }] : [];
    });
    return found.flat();
  }

  title(id: number): Promise<string> {
    return this.#verbs.line('window-name', id);
  }

  /** Where its frame is, and the size of its inside. */
  async geometry(id: number): Promise<Box> {
    const [x = 0, y = 0, width = 0, height = 0] = await this.#verbs.numbers('geometry', id);
    return { x, y, width, height };
  }

  /** `resize` takes a width and a height, and `move` takes x and y. */
  async act(action: WindowAction, id: number, ...values: number[]): Promise<void> {
    await this.#verbs.read(`window-${action}`, [id, ...values]);
  }

  async #titles(): Promise<{ id: number; title: string }[]> {
    const list = outputOf(await despiteClosingWindows(() => this.#verbs.exec('windows', [])));
    return [...`${list}`.matchAll(/^(\d+) (.*)$/gm)].map(([, id, title = '']) => ({ id: Number(id), title }));
  }
}

/** wmctrl dies if a window closes while it goes through the list. It has done nothing by then, so it may run again. */
export function despiteClosingWindows(run: () => Promise<ExecResult>): Promise<ExecResult> {
  return poll({ what: 'windows to stop closing', timeoutMs: 60_000 }, async () => {
    const result = await run();
    return !LOST_WINDOW.test(`${result.stderr}`) && result;
  });
}
