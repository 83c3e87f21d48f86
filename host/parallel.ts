/** Runs `work` on each item, `limit` at a time. After a failure no more are started, and those under way are awaited. */
export async function mapParallel<T, R>(items: T[], limit: number, work: (item: T) => Promise<R>): Promise<R[]> {
  const results: R[] = [];
  const failures: unknown[] = [];
  const queue = items.entries();
  const worker = async (): Promise<void> => {
    for (const [index, item] of queue) {
      if (failures.length > 0) return;
      results[index] = await work(item);
    }
  };
  await Promise.all(Array.from({ length: limit }, () => worker().catch((error) => failures.push(error))));
  if (failures.length > 0) throw failures[0];
  return results;
}

/** Fails only once all have ended, so that nothing is still under way when the failure is cleared up. */
export async function allOrFirstFailure(work: Promise<unknown>[]): Promise<void> {
  await Promise.allSettled(work);
  await Promise.all(work);
}

/** Runs work one piece at a time, in the order given. A failure goes only to its own caller. */
export class Queue {
  #last: Promise<unknown> = Promise.resolve();

  run<T>(work: () => Promise<T>): Promise<T> {
    const turn = this.#last.then(work);
    this.#last = turn.catch(() => {});
    return turn;
  }

  /** Resolves when all that was given so far has ended. */
  async idle(): Promise<void> {
    await this.#last;
  }
}

/** Work that nobody waits for, with at most one piece under way for each key. One that hangs holds up no other. */
export class Jobs {
  readonly #running = new Set<string>();
  readonly #onFailure: (error: unknown) => void;

  constructor(onFailure: (error: unknown) => void) {
    this.#onFailure = onFailure;
  }

  start(key: string, work: () => Promise<unknown>): void {
    if (this.#running.has(key)) return;
    this.#running.add(key);
    work()
      .catch(this.#onFailure)
      .finally(() => this.#running.delete(key));
  }
}
