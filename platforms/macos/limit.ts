import { GiltError } from '../../host/errors.js';
import { lock } from '../../host/locks.js';
import { Queue } from '../../host/parallel.js';
import type { Paths } from '../../host/paths.js';

export const MAX_RUNNING = 2;

/** Whether Lume passed on the Virtualization framework's refusal of a third machine. */
export function isLimitFailure(log: string): boolean {
  return /number of virtual machines exceeds the limit|maximum supported number of active virtual machines/i.test(log);
}

export function limitReached(): GiltError {
  return new GiltError('busy', 'Apple lets a Mac run two macOS VMs at a time, and two are running', {
    hint: 'Overlays, standbys, builds and the VMs of other programs all count. See: gilt overlay list, gilt pool list, lume ls',
  });
}

/**
 * Orders the starts and stops of a store's machines. The lock is kept until all work that this process has queued is
 * done, so the place that a reset frees goes to its new machine, and not to a pool that is waiting for one.
 */
export class Turns {
  readonly #paths: Paths;
  readonly #queue = new Queue();
  #queued = 0;
  #lock: Disposable | undefined;

  constructor(paths: Paths) {
    this.#paths = paths;
  }

  take<T>(work: () => Promise<T>, signal?: AbortSignal): Promise<T> {
    this.#queued++;
    return this.#queue
      .run(async () => {
        const deadline = { what: 'another macOS VM to start or stop', timeoutMs: 1_800_000, signal };
        this.#lock ??= await lock(this.#paths.lock('lume'), deadline);
        return work();
      })
      .finally(() => {
        if (--this.#queued > 0) return;
        this.#lock?.[Symbol.dispose]();
        this.#lock = undefined;
      });
  }
}
