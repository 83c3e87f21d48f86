import { joinTargets } from '../../host/allow-list.js';
import { GiltError, messageOf } from '../../host/errors.js';
import { randomId } from '../../host/files.js';
import { inStep } from '../../host/progress.js';
import { poll } from '../../host/waiting.js';
import type { Context } from '../context.js';
import { findGolden } from '../goldens.js';
import { prepareStart } from '../start.js';
import { MAX_COUNT } from '../start-options.js';
import type { PoolInfo, PoolOptions, Pools } from '../types.js';
import { Planner } from './plan.js';
import { changePools, type PoolRecord, readPools } from './records.js';
import { Standbys } from './standbys.js';

const ENGINE_VARIABLES = ['DOCKER_HOST', 'DOCKER_CONTEXT', 'DOCKER_CONFIG', 'GILT_ENGINE'];
const TIMEOUT_PER_STANDBY_MS = 600_000;

/** Says which standbys there should be. The service makes them: see `StandbyKeeper`. */
export class PoolSettings implements Pools {
  readonly #context: Context;
  readonly #planner: Planner;
  readonly #standbys: Standbys;

  constructor(context: Context) {
    this.#context = context;
    this.#planner = new Planner(context);
    this.#standbys = new Standbys(context.host.paths);
  }

  async set(image: string, size: number, options: PoolOptions = {}): Promise<PoolInfo> {
    if (!Number.isInteger(size) || size < 0 || size > MAX_COUNT)
      throw new GiltError('usage', `A pool's size must be a whole number from 0 to ${MAX_COUNT}, not ${size}`);
    if (size === 0) return this.#end(image);
    const { host, store } = this.#context;
    using lease = store.lease();
    const { choices } = await prepareStart(
      this.#context,
      image,
      await findGolden(this.#context, image, lease),
      options,
    );
    const pool: PoolRecord = {
      image,
      instance: randomId(),
      size,
      // What the image is granted may change with its name.
      options: { ...choices.options, allow: joinTargets(options.allow) },
      resources: { memory: options.memory, cpus: options.cpus },
      engine: Object.fromEntries(ENGINE_VARIABLES.map((name) => [name, host.env[name] ?? ''])),
    };
    await changePools(host.paths, (pools) => [...pools.filter((other) => other.image !== image), pool]);
    await inStep(`Get ${size} ready`, options, () => this.#waitUntilFull(pool, options.signal));
    return this.#describe(pool);
  }

  async list(): Promise<PoolInfo[]> {
    const pools = await readPools(this.#context.host.paths);
    if (pools.length > 0) await this.#context.service.ensureRunning();
    return Promise.all(pools.map((pool) => this.#describe(pool)));
  }

  async #end(image: string): Promise<PoolInfo> {
    const { host, service } = this.#context;
    // A mistyped name must not look like a pool that was ended.
    if (!(await readPools(host.paths)).some((pool) => pool.image === image)) await findGolden(this.#context, image);
    await changePools(host.paths, (pools) => pools.filter((pool) => pool.image !== image));
    await this.#standbys.drop((await this.#standbys.all()).filter(({ pool }) => pool === image));
    await service.ensureRunning();
    return { image, size: 0, ready: 0 };
  }

  /** Standbys that were taken meanwhile count too, or a busy pool would never be full. */
  async #waitUntilFull({ image, instance, size }: PoolRecord, signal?: AbortSignal): Promise<void> {
    const seen = new Set<string>();
    await poll({ what: `the standbys of ${image}`, timeoutMs: size * TIMEOUT_PER_STANDBY_MS, signal }, async () => {
      await this.#context.service.ensureRunning();
      const pool = (await readPools(this.#context.host.paths)).find((other) => other.instance === instance);
      if (!pool) throw new GiltError('conflict', `The pool of ${image} was changed while it was being filled`);
      if (pool.failure) {
        const { code, message, output, hint = '' } = pool.failure;
        const advice = `${hint} gilt keeps trying. To stop that, run: gilt pool set ${image} 0`.trim();
        const failure = `Could not make a standby of ${image}: ${message}`;
        throw new GiltError(code ?? 'guest-failed', failure, { output, hint: advice });
      }
      const { fits } = await this.#planner.plan(pool);
      const standbys = (await this.#standbys.all()).filter(fits);
      for (const { id } of standbys) seen.add(id);
      return seen.size >= size && standbys.length <= size;
    });
  }

  async #describe(pool: PoolRecord): Promise<PoolInfo> {
    const { image, size, options, failure } = pool;
    try {
      const { driver, spec, fits } = await this.#planner.plan(pool);
      const standbys = (await this.#standbys.all()).filter(fits);
      const ready = (await Promise.all(standbys.map(({ folder }) => driver.isAlive(folder)))).filter(Boolean).length;
      const { memory, cpus } = spec.settings.resources;
      const machine = { digest: spec.digest, network: options.network, allow: spec.allow, memory, cpus };
      return { image, size, ready, ...machine, error: failure?.message };
    } catch (error) {
      if (!(error instanceof GiltError)) throw error;
      return { image, size, ready: 0, error: messageOf(error) };
    }
  }
}
