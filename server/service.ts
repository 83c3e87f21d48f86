import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { readdir, rm } from 'node:fs/promises';
import { createServer, type IncomingMessage } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Screens } from '../desktop/screens.js';
import { TRIM_INTERVAL_MS, trimLogs } from '../host/capped-logs.js';
import { detailsOf, GiltError, messageOf } from '../host/errors.js';
import { tryLock } from '../host/locks.js';
import { Jobs } from '../host/parallel.js';
import type { Paths } from '../host/paths.js';
import type { CallOptions } from '../host/progress.js';
import { notify } from '../host/progress.js';
import { trashAbandonedStaging } from '../host/staging.js';
import { entriesOf } from '../host/sweep.js';
import { deleteFromTrash } from '../machine/trash.js';
import type { Context } from '../overlays/context.js';
import { expireOverlay } from '../overlays/discard.js';
import { StandbyKeeper } from '../overlays/pools/keeper.js';
import { readPools } from '../overlays/pools/records.js';
import { isExpired, type OverlayRecord } from '../overlays/records.js';
import { type ServiceReply, serviceSocket } from '../overlays/service-client.js';
import { writeServiceRecord } from '../overlays/service-record.js';
import { DiskWatch } from './disk-watch.js';
import { Listeners } from './listeners.js';

export const TICK_MS = 500;
const IDLE_MS = 5000;
/** Freeing a large machine would slow the first commands in the one that replaced it. */
const TRASH_DELAY_MS = 1500;

export interface ServiceOptions extends CallOptions {
  /** Return once the store has had no overlay, pool or build for a few seconds. */
  exitWhenIdle?: boolean;
  /** Of the code that this process runs. */
  installedAt: number;
}

/** A store's background work: host ports, expiry, limits, standbys and the trash. All its state is on disk. */
export class Service {
  readonly #context: Context;
  readonly #screens: Screens;
  readonly #options: ServiceOptions;
  readonly #paths: Paths;
  readonly #listeners: Listeners;
  readonly #standbys: StandbyKeeper;
  readonly #disks: DiskWatch;
  readonly #jobs = new Jobs((error) => this.#report(error));
  #trimmedAt = 0;
  readonly #reported = new Set<string>();

  constructor(context: Context, screens: Screens, options: ServiceOptions) {
    this.#context = context;
    this.#screens = screens;
    this.#options = options;
    this.#paths = context.host.paths;
    this.#listeners = new Listeners(context, screens);
    this.#standbys = new StandbyKeeper(context, (error) => this.#report(error));
    this.#disks = new DiskWatch(context);
  }

  /** Returns at once when another process does this work. */
  async run(): Promise<void> {
    do {
      using held = await tryLock(this.#paths.lock('service'));
      if (!held) return;
      await this.#serve();
      held[Symbol.dispose]();
      // A client may have found us alive just before we left.
      if (this.isWanted()) await this.#tidy();
    } while (this.isWanted() && (await this.hasWork()));
  }

  isWanted(): boolean {
    return !this.#options.signal?.aborted && existsSync(this.#paths.data);
  }

  async #serve(): Promise<void> {
    const socket = serviceSocket(this.#paths);
    await rm(socket, { force: true });
    // On a full disk the service matters more than its record.
    await writeServiceRecord(this.#paths, this.#options.installedAt).catch((error) => this.#report(error));
    const server = createServer(async (request, response) => response.end(JSON.stringify(await this.#answer(request))));
    await once(server.listen(socket), 'listening');
    const ended = new AbortController();
    try {
      // Each of these can take seconds, which the ports must not wait for.
      const chores = [
        () => this.#trimLogs(),
        () => this.#tidy(),
        () => this.#dropStandbys(),
        () => this.#refill(ended.signal),
      ].map((chore) => this.#repeat(chore, () => !ended.signal.aborted));
      let busyAt = performance.now();
      const supervise = async (): Promise<void> => {
        await this.#superviseOverlays();
        if (await this.hasWork()) busyAt = performance.now();
      };
      await this.#repeat(supervise, () => !this.#options.exitWhenIdle || performance.now() - busyAt < IDLE_MS);
      ended.abort();
      await Promise.all(chores);
      await this.#standbys.idle();
    } finally {
      server.close();
      await this.#listeners.closeAll();
    }
  }

  async #repeat(work: () => Promise<void>, goesOn: () => boolean): Promise<void> {
    while (this.isWanted()) {
      await work().catch((error) => this.#report(error));
      if (!goesOn()) return;
      await sleep(TICK_MS);
    }
  }

  async #tidy(): Promise<void> {
    await trashAbandonedStaging(this.#paths);
    for (const { path, stats } of await entriesOf(this.#paths.dataFolder('trash'))) {
      // The move to the trash set the change time.
      if (Math.abs(Date.now() - stats.ctimeMs) >= TRASH_DELAY_MS)
        this.#jobs.start(path, () => deleteFromTrash(this.#paths, this.#context.drivers, path));
    }
  }

  async #trimLogs(): Promise<void> {
    if (performance.now() - this.#trimmedAt < TRIM_INTERVAL_MS) return;
    this.#trimmedAt = performance.now();
    await trimLogs(this.#paths.runtimeFolder());
    for (const home of ['overlays', 'staging'] as const)
      for (const { path } of await entriesOf(this.#paths.dataFolder(home)))
        for (const machine of await entriesOf(path)) if (machine.stats.isDirectory()) await trimLogs(machine.path);
  }

  async #dropStandbys(): Promise<void> {
    this.#screens.sweep((await this.#standbys.dropUnfit()).map(({ id }) => id));
  }

  async #refill(signal: AbortSignal): Promise<void> {
    // Without its connection a standby is only a little slower.
    const beforePause: Screens['prepare'] = (id, machine) => this.#screens.prepare(id, machine).catch(() => {});
    while (this.isWanted() && !signal.aborted && (await this.#standbys.refill({ signal, beforePause }, TICK_MS)));
  }

  async #superviseOverlays(): Promise<void> {
    const ids = await this.#context.records.ids();
    this.#disks.keepOnly(ids);
    const supervise = (record: OverlayRecord): void => {
      if (isExpired(record)) this.#jobs.start(`expire ${record.id}`, () => expireOverlay(this.#context, record.id));
      else this.#jobs.start(`measure ${record.id}`, () => this.#disks.check(record));
    };
    for (const id of new Set([...ids, ...this.#listeners.ids()]))
      await this.#listeners.sync(id, supervise).catch((error) => this.#report(error));
  }

  /** A build or a first boot has only a staging folder, and leaves a machine there if it is killed. */
  async hasWork(): Promise<boolean> {
    const [staged, standbys] = [this.#paths.dataFolder('staging'), this.#paths.dataFolder('standbys')];
    // Pools whose file is damaged are reported by `#refill`.
    const pools = readPools(this.#paths).catch(() => []);
    const work = await Promise.all([readdir(staged), readdir(standbys), this.#context.records.ids(), pools]);
    return work.flat().length > 0;
  }

  async #answer({ method, url = '' }: IncomingMessage): Promise<ServiceReply> {
    try {
      const id = /^\/overlays\/([^/]+)\/ports$/.exec(url)?.[1];
      if (method !== 'POST' || !id) throw new GiltError('not-found', `The service has no ${method} ${url}`);
      return await this.#listeners.sync(id);
    } catch (error) {
      const { code = 'program-failed', hint } = detailsOf(error);
      return { error: { code, message: messageOf(error), hint } };
    }
  }

  /** The same failure comes again at every tick, and is told once. */
  #report(error: unknown): void {
    const message = messageOf(error);
    if (this.#reported.has(message)) return;
    if (this.#reported.size >= 1000) this.#reported.clear();
    this.#reported.add(message);
    notify(this.#options, message);
  }
}
