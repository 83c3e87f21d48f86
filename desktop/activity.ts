import type { X11Helper } from './x11-helper.js';

/** A name in `Use` that is no program: the guest has sent or received TCP packets. */
export const NETWORK = 'network';

/** Milliseconds of processor time, by any name for a program that stays the same. */
export type Use = Map<string, number>;

/** What programs that are idle now will do. `running`: one is ready to run, and a busy host has not let it. */
export type Outlook = 'running' | Timers;

export interface Timers {
  /** The longest of the short ones that are set, or 0. */
  timerMs: number;
  /** The programs whose timers cannot be seen. */
  hidden: string[];
}

/** Shows which of a machine's programs are at work. */
export interface Activity {
  /** Since the last call. */
  used(): Promise<Use>;
  outlook?(ignored: string[]): Promise<Outlook>;
}

export function guestActivity(helper: X11Helper): Activity {
  return {
    async used() {
      const pairs = (await helper.ask(['activity'])).map((word) => word.split(':'));
      return new Map(pairs.map(([pid = '', microseconds]) => [pid, Number(microseconds) / 1000]));
    },
    async outlook(ignored) {
      const [first, ...hidden] = await helper.ask(['outlook', ...ignored]);
      return first === 'running' ? first : { timerMs: Number(first), hidden };
    },
  };
}

/** A whole VM as one program, from the time that its processors have run or waited. */
export function hostActivity(busyMs: () => Promise<number>): Activity {
  let last: { busy: number; at: number } | undefined;
  return {
    async used() {
      const [before, now] = [last, { busy: await busyMs(), at: performance.now() }];
      last = now;
      // Even an idle system keeps some of a processor.
      const idleShare = 0.3;
      return new Map(
        before ? [['machine', Math.max(0, now.busy - before.busy - idleShare * (now.at - before.at))]] : [],
      );
    },
  };
}
