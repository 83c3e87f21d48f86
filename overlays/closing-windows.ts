import { poll } from '../host/waiting.js';
import type { ExecResult } from './machine.js';

const LOST_WINDOW = /^X Error of failed request: +Bad(Window|Drawable)/m;

/** wmctrl dies if a window closes while it goes through the list. It has done nothing by then, so it may run again. */
export function despiteClosingWindows(run: () => Promise<ExecResult>): Promise<ExecResult> {
  return poll({ what: 'windows to stop closing', timeoutMs: 60_000 }, async () => {
    const result = await run();
    return !LOST_WINDOW.test(`${result.stderr}`) && result;
  });
}
