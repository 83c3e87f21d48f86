import { availableParallelism } from 'node:os';
import { detailsOf, GiltError, hasCode, messageOf } from '../../host/errors.js';
import { availableMemory, MEMORY_RESERVE } from '../../host/memory.js';
import { mapParallel } from '../../host/parallel.js';
import { formatSize } from '../../host/units.js';
import { collectGarbage } from '../collect.js';
import type { Context } from '../context.js';
import { Planner } from './plan.js';
import { changePools, type PoolRecord, readPools } from './records.js';
import { type MakeOptions, type Standby, Standbys } from './standbys.js';

const HEALTH_CHECK_MS = 30_000;
const RETRY_MS = 15_000;

/** The service's part in pools: it makes the standbys that are missing and drops those that no longer fit. */
export class PoolKeeper {
  readonly #context: Context;
  readonly #planner: Planner;
  readonly #standbys: Standbys;
  readonly #retryAt = new Map<string, number>();
  #checked = { at: -Infinity, settings: '' };

  constructor(context: Context) {
    this.#context = context;
    this.#planner = new Planner(context);
    this.#standbys = new Standbys(context.host.paths);
  }

  /** Returns the standbys that stay. */
  async dropUnfit(): Promise<Standby[]> {
    // In this order, so that a standby is never newer than the pools that it is held against.
    const standbys = await this.#standbys.all();
    const pools = await readPools(this.#context.host.paths);
    const settings = pools.map(({ instance }) => instance).join();
    const checksHealth = settings !== this.#checked.settings || performance.now() - this.#checked.at > HEALTH_CHECK_MS;
    if (checksHealth) this.#checked = { at: performance.now(), settings };
    const kept: Standby[] = [];
    for (const pool of pools) {
      // A failure that may pass costs no standbys. `refill` tells of it.
      const asTheyAre = (error: unknown): Standby[] =>
        hasCode(error, 'not-found') ? [] : standbys.filter((standby) => standby.pool === pool.image);
      kept.push(...(await this.#fitFor(pool, standbys, checksHealth).catch(asTheyAre)));
    }
    const unfit = standbys.filter((standby) => !kept.includes(standby));
    await this.#standbys.drop(unfit);
    if (unfit.length > 0) await collectGarbage(this.#context);
    return kept;
  }

  /** Makes a few standbys for each pool that lacks some. Returns whether it made any. */
  async refill(options: MakeOptions): Promise<boolean> {
    let hasMade = false;
    for (const pool of await readPools(this.#context.host.paths)) {
      if (performance.now() < (this.#retryAt.get(pool.instance) ?? 0)) continue;
      this.#retryAt.delete(pool.instance);
      try {
        if (await this.#addTo(pool, options)) hasMade = true;
        if (pool.failure) await this.#replace(pool, { ...pool, failure: undefined });
      } catch (error) {
        if (options.signal?.aborted) return false;
        const { code, output, hint } = detailsOf(error);
        const failure = { code, message: messageOf(error), output, hint };
        // A pool ends with its image.
        await this.#replace(pool, hasCode(error, 'not-found') ? undefined : { ...pool, failure });
        this.#retryAt.set(pool.instance, performance.now() + RETRY_MS);
      }
    }
    return hasMade;
  }

  async #fitFor(pool: PoolRecord, standbys: Standby[], checksHealth: boolean): Promise<Standby[]> {
    const { driver, fits } = await this.#planner.plan(pool);
    const fitting = standbys.filter(fits);
    const alive = await mapParallel(fitting, 4, async ({ folder }) => !checksHealth || driver.isAlive(folder));
    return fitting.filter((_, index) => alive[index]).slice(0, pool.size);
  }

  async #addTo(pool: PoolRecord, options: MakeOptions): Promise<boolean> {
    using lease = this.#context.store.lease();
    const { fits } = await this.#planner.plan(pool);
    const missing = pool.size - (await this.#standbys.all()).filter(fits).length;
    if (missing <= 0) return false;
    const available = availableMemory();
    if (available < MEMORY_RESERVE)
      throw new GiltError('busy', `The host has only ${formatSize(available)} of memory left`);
    const { driver, spec } = await this.#planner.plan(pool, lease);
    // Half of the cores stay for the tasks.
    const count = Math.min(missing, Math.ceil(availableParallelism() / 2));
    await mapParallel(Array(count).fill(pool.image), count, (name) => this.#standbys.make(name, driver, spec, options));
    return true;
  }

  #replace({ instance }: PoolRecord, next: PoolRecord | undefined): Promise<void> {
    return changePools(this.#context.host.paths, (pools) =>
      pools.flatMap((pool) => (pool.instance === instance ? (next ?? []) : pool)),
    );
  }
}
