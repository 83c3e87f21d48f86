import type { Activity, Use } from './activity.js';
import type { DisplayClient } from './display-client.js';
import { pause } from './input/perform.js';
import { BUSY_SHARE, Stillness } from './stillness.js';

/** Emulated, a dialog of LibreOffice or a tab of Chromium takes longer than the first. */
const [TIMEOUT_MS, EMULATED_TIMEOUT_MS] = [10_000, 30_000];
const LOOK_MS = 20;
const STEADY_GAP_MS = 1000;
const REST_MS = 100;

export interface Wait {
  timeoutMs: number;
  signal?: AbortSignal;
  /** In the middle of a gesture: it is enough that programs have dealt with its input so far. */
  isBrief?: boolean;
  /** Called when the picture may be the last. */
  onCalm?(): void;
}

/** Waits for one screen, and remembers from one wait to the next which programs never rest. */
export class Settler {
  /** The usual limit. A program that had been at work for this long before an action is not at work because of it. */
  readonly timeoutMs: number;
  readonly #display: DisplayClient;
  readonly #streaks = new Map<string, { since: number; until: number }>();
  #lookedAt = performance.now();

  constructor(display: DisplayClient, isEmulated = false) {
    this.timeoutMs = isEmulated ? EMULATED_TIMEOUT_MS : TIMEOUT_MS;
    this.#display = display;
  }

  /** Call before an action, so that what came before does not count as its effect. */
  async lookBack(activity: Activity | undefined): Promise<void> {
    await Promise.all([this.#display.changes(), this.#use(activity)]);
    if (this.#steady().length === 0) return;
    // The time used since the last step does not show whether that work has ended.
    await pause(REST_MS, undefined);
    const [, use] = await Promise.all([this.#display.changes(), this.#use(activity)]);
    const working = this.#steady().filter((name) => (use.get(name) ?? 0) > BUSY_SHARE * REST_MS);
    if ((await activity?.outlook?.(working)) !== 'running') this.#endStreaksExcept(working);
  }

  /** Returns whether the screen became quiet, and its programs idle, within the time. */
  async settle(activity: Activity | undefined, { timeoutMs, signal, isBrief, onCalm }: Wait): Promise<boolean> {
    const start = performance.now();
    const steady = this.#steady();
    const stillness = new Stillness(start, activity?.outlook !== undefined);
    while (performance.now() - start < timeoutMs) {
      const [changes, use] = await Promise.all([this.#display.changes(), this.#use(activity), pause(LOOK_MS, signal)]);
      for (const name of steady) use.delete(name);
      stillness.observe(performance.now(), isBrief ? [] : changes, use);
      if (!stillness.isCalm) continue;
      onCalm?.();
      const outlook = await activity?.outlook?.(steady);
      if (outlook === 'running') continue;
      // Otherwise steps in quick succession would add up to a program that never rests.
      this.#endStreaksExcept(steady);
      // Only the screen can show what a program that never rests does with the action.
      if (isBrief || stillness.isSettled(steady.length > 0 ? undefined : outlook)) return true;
    }
    return false;
  }

  #steady(): string[] {
    return [...this.#streaks].filter(([, { since, until }]) => until - since >= this.timeoutMs).map(([name]) => name);
  }

  #endStreaksExcept(working: string[]): void {
    for (const name of this.#streaks.keys()) if (!working.includes(name)) this.#streaks.delete(name);
  }

  async #use(activity: Activity | undefined): Promise<Use> {
    const use: Use = (await activity?.used()) ?? new Map();
    const [before, now] = [this.#lookedAt, performance.now()];
    this.#lookedAt = now;
    for (const [name, used] of use)
      if (used > BUSY_SHARE * (now - before))
        this.#streaks.set(name, { since: this.#streaks.get(name)?.since ?? now - used, until: now });
    for (const [name, { until }] of this.#streaks) if (now - until > STEADY_GAP_MS) this.#streaks.delete(name);
    return use;
  }
}
