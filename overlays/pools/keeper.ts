import { availableParallelism } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { hasCode } from '../../host/errors.js';
import { memoryReserve } from '../../host/memory.js';
import { mapParallel } from '../../host/parallel.js';
import { collectGarbage } from '../collect.js';
import type { Context } from '../context.js';
import { giveWay } from './next-machine.js';
import { type Order, Orders } from './orders.js';
import { type MakeOptions, type Standby, Standbys } from './standbys.js';

const HEALTH_CHECK_MS = 30_000;
/** Half of the cores stay for the tasks. */
const MAX_MAKING = Math.ceil(availableParallelism() / 2);

/** The service's part in standbys: it makes those that are missing and drops those that no longer fit. */
export class StandbyKeeper {
  readonly #context: Context;
  readonly #orders: Orders;
  readonly #standbys: Standbys;
  /** The work under way, each with its order's id. */
  readonly #making = new Map<Promise<void>, string>();
  readonly #onFailure: (error: unknown) => void;
  /** When each order was last served, so that they take turns. */
  #servedAt = new Map<string, number>();
  #checked = { at: -Infinity, pools: '' };

  constructor(context: Context, onFailure: (error: unknown) => void) {
    this.#context = context;
    this.#onFailure = onFailure;
    this.#orders = new Orders(context);
    this.#standbys = new Standbys(context.host.paths);
  }

  /** Returns the standbys that stay. */
  async dropUnfit(): Promise<Standby[]> {
    // In this order, so that a standby is never newer than the orders that it is held against.
    const standbys = await this.#standbys.all();
    if (standbys.length === 0) return [];
    if (standbys.some(({ overlay }) => overlay)) await giveWay(this.#context, memoryReserve(this.#context.host.env));
    const orders = await this.#orders.read();
    const pools = orders.flatMap(({ owner, id }) => (owner.pool ? id : [])).join();
    const checksHealth = pools !== this.#checked.pools || performance.now() - this.#checked.at > HEALTH_CHECK_MS;
    if (checksHealth) this.#checked = { at: performance.now(), pools };
    const kept: Standby[] = [];
    for (const order of orders) {
      const own = standbys.filter((standby) => isOwnedBy(order, standby));
      // A failure that may pass costs no standbys. `refill` tells of it.
      kept.push(...(await fitFor(order, own, checksHealth).catch((error) => (hasCode(error, 'not-found') ? [] : own))));
    }
    const unfit = standbys.filter((standby) => !kept.includes(standby));
    if ((await this.#standbys.drop(unfit)).length > 0) await collectGarbage(this.#context);
    return kept;
  }

  /** Begins the standbys that there is room for, and waits for one or for `waitMs`. Returns whether any was under way. */
  async refill(options: MakeOptions, waitMs: number): Promise<boolean> {
    if (this.#making.size < MAX_MAKING) await this.#begin(options);
    if (this.#making.size === 0) return false;
    await Promise.race([...this.#making.keys(), sleep(waitMs)]);
    return true;
  }

  async idle(): Promise<void> {
    await Promise.all(this.#making.keys());
  }

  async #begin(options: MakeOptions): Promise<void> {
    // First, so that one which is finished meanwhile counts twice rather than not at all.
    const unfinished = [...this.#making.values()];
    const [standbys, orders] = [await this.#standbys.all(), await this.#orders.read()];
    this.#servedAt = new Map(orders.map(({ id }) => [id, this.#servedAt.get(id) ?? 0]));
    const waitingFor = ({ id }: Order): number => this.#servedAt.get(id) ?? 0;
    for (const order of orders.filter(({ isDue }) => isDue).sort((a, b) => waitingFor(a) - waitingFor(b))) {
      const own = standbys.filter((standby) => isOwnedBy(order, standby));
      // The work itself meets the same failure, and reports it.
      const ready = await fitFor(order, own, false).catch(() => []);
      let missing = order.size - ready.length - unfinished.filter((id) => id === order.id).length;
      if (ready.length === order.size) await order.onServed();
      for (; missing > 0 && this.#making.size < MAX_MAKING; missing--) {
        const work: Promise<void> = this.#make(order, options)
          .catch(this.#onFailure)
          .finally(() => this.#making.delete(work));
        this.#making.set(work, order.id);
        this.#servedAt.set(order.id, performance.now());
      }
    }
  }

  async #make(order: Order, options: MakeOptions): Promise<void> {
    try {
      using lease = this.#context.store.lease();
      const { driver, spec } = await order.plan(lease, this.#making.size + 1);
      await this.#standbys.make(order.owner, driver, spec, { ...options, isWanted: order.isWanted });
      await order.onServed();
    } catch (error) {
      if (!options.signal?.aborted) await order.onFailure(error);
    }
  }
}

function isOwnedBy({ owner }: Order, { pool, overlay }: Standby): boolean {
  return pool === owner.pool && overlay === owner.overlay;
}

async function fitFor(order: Order, own: Standby[], checksHealth: boolean): Promise<Standby[]> {
  const { key, driver } = await order.kind();
  const fitting = own.filter(({ id }) => id.startsWith(key));
  const alive = await mapParallel(fitting, 4, async ({ folder }) => !checksHealth || driver.isAlive(folder));
  return fitting.filter((_, index) => alive[index]).slice(0, order.size);
}
