import { GiltError } from '../host/errors.js';
import { isLocked, lock, tryLock } from '../host/locks.js';
import { checkName } from '../host/names.js';
import type { Paths } from '../host/paths.js';
import { poll } from '../host/waiting.js';

// A start or a reset holds an overlay's lock for as long as a boot takes. A removal ends it instead of waiting.

const WATCH_MS = 200;

export interface Cancellable extends Disposable {
  signal: AbortSignal;
}

/** A signal that also aborts when another call asks to remove the overlay. */
export async function unlessRemoved(paths: Paths, id: string, signal: AbortSignal | undefined): Promise<Cancellable> {
  const held = await tryLock(busyLock(paths, id));
  const removed = new AbortController();
  const watch = setInterval(async () => {
    if (await isLocked(removalLock(paths, id)).catch(() => false))
      removed.abort(new GiltError('not-found', `The overlay "${id}" was removed before it was ready`));
  }, WATCH_MS).unref();
  return {
    signal: AbortSignal.any([removed.signal, ...(signal ? [signal] : [])]),
    [Symbol.dispose]() {
      clearInterval(watch);
      held?.[Symbol.dispose]();
    },
  };
}

/** Ends a start or a reset of the overlay that is under way. Returns whether there was one. */
export async function cancelWork(paths: Paths, id: string): Promise<boolean> {
  if (!(await isLocked(busyLock(paths, id)))) return false;
  const deadline = { what: `the start of ${id} to be cancelled`, timeoutMs: 3_600_000 };
  using _asking = await lock(removalLock(paths, id), deadline);
  return await poll(deadline, async () => !(await isLocked(busyLock(paths, id))));
}

function busyLock(paths: Paths, id: string): string {
  return paths.lock(`starting-${checkName('overlay id', id)}`);
}

function removalLock(paths: Paths, id: string): string {
  return paths.lock(`removing-${id}`);
}
