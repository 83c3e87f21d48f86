import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { readdir, rm } from 'node:fs/promises';
import { createServer, type IncomingMessage } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { Context } from '../api/context.js';
import { GiltError, messageOf } from '../host/errors.js';
import { tryLock } from '../host/locks.js';
import type { CallOptions } from '../host/progress.js';
import { trashAbandonedStaging } from '../host/staging.js';
import { Records } from '../overlays/records.js';
import { type ServiceReply, serviceSocket } from '../overlays/service-client.js';
import { emptyTrash } from '../overlays/trash.js';
import { PortForwarder } from './port-forwarder.js';

const TICK_MS = 500;
const IDLE_MS = 5000;
/** Freeing a large machine would slow the first commands in the one that replaced it. */
const TRASH_DELAY_MS = 1500;

export interface ServiceOptions extends CallOptions {
  /** Return once the store has had no overlay and no build for a few seconds. */
  exitWhenIdle?: boolean;
}

/** Serves the store that this process's environment names. Returns false at once when it has a service already. */
export function serve(options: ServiceOptions): Promise<boolean> {
  return new Service(new Context(process.env), options).run();
}

/** A store's background work: it holds host ports, expires overlays and empties the trash. All its state is on disk. */
class Service {
  readonly #context: Context;
  readonly #options: ServiceOptions;
  readonly #records: Records;
  readonly #forwarders = new Map<string, { instance: string; forwarder: PortForwarder }>();
  readonly #reported = new Set<string>();
  #lastSync: Promise<unknown> = Promise.resolve();

  constructor(context: Context, options: ServiceOptions) {
    this.#context = context;
    this.#options = options;
    this.#records = new Records(context.host.paths);
  }

  async run(): Promise<boolean> {
    do {
      using held = await tryLock(this.#context.host.paths.lock('service'));
      if (!held) return false;
      await this.#serve();
      held[Symbol.dispose]();
      // A client may have found us alive just before we left.
      if (this.#isWanted()) await this.#tidy();
    } while (this.#isWanted() && (await this.#hasWork()));
    return true;
  }

  async #serve(): Promise<void> {
    const socket = serviceSocket(this.#context.host.paths);
    await rm(socket, { force: true });
    const server = createServer(async (request, response) => response.end(JSON.stringify(await this.#answer(request))));
    await once(server.listen(socket), 'listening');
    try {
      // Deleting a large layer takes seconds, which ports and expiry must not wait for.
      let serving = true;
      const tidying = this.#repeat(() => this.#tidy().then(() => serving));
      let busyAt = performance.now();
      await this.#repeat(async () => {
        if (await this.#superviseOverlays()) busyAt = performance.now();
        return !this.#options.exitWhenIdle || performance.now() - busyAt < IDLE_MS;
      });
      serving = false;
      await tidying;
    } finally {
      server.close();
      for (const { forwarder } of this.#forwarders.values()) forwarder.close();
      this.#forwarders.clear();
    }
  }

  async #repeat(work: () => Promise<boolean>): Promise<void> {
    while (this.#isWanted() && (await work().catch((error) => this.#report(error))) !== false) await sleep(TICK_MS);
  }

  #isWanted(): boolean {
    return !this.#options.signal?.aborted && existsSync(this.#context.host.paths.data);
  }

  async #tidy(): Promise<void> {
    const { host, drivers } = this.#context;
    await trashAbandonedStaging(host.paths);
    for (const failure of await emptyTrash(host.paths, drivers, { minAgeMs: TRASH_DELAY_MS })) this.#report(failure);
  }

  /** Returns whether there is still work. */
  async #superviseOverlays(): Promise<boolean> {
    const manager = await this.#context.manager();
    const ids = new Set([...(await this.#records.ids()), ...this.#forwarders.keys()]);
    for (const id of ids) {
      await manager.expire(id).catch((error) => this.#report(error));
      await this.#syncPorts(id).catch((error) => this.#report(error));
    }
    return this.#hasWork();
  }

  /** A build or a first boot has only a staging folder, and leaves a machine there if it is killed. */
  async #hasWork(): Promise<boolean> {
    const staged = await readdir(this.#context.host.paths.dataFolder('staging'));
    return staged.length + (await this.#records.ids()).length > 0;
  }

  async #answer({ method, url = '' }: IncomingMessage): Promise<ServiceReply> {
    try {
      const id = /^\/overlays\/([^/]+)\/ports$/.exec(url)?.[1];
      if (method !== 'POST' || !id) throw new GiltError('not-found', `The service has no ${method} ${url}`);
      return { ports: await this.#syncPorts(id) };
    } catch (error) {
      const { code, hint } = error instanceof GiltError ? error : { code: 'program-failed' as const, hint: undefined };
      return { error: { code, message: messageOf(error), hint } };
    }
  }

  /** One at a time, since a request and the timer may both ask. */
  #syncPorts(id: string): Promise<Record<string, number>> {
    const sync = this.#lastSync.then(() => this.#bindPorts(id));
    this.#lastSync = sync.catch(() => {});
    return sync;
  }

  async #bindPorts(id: string): Promise<Record<string, number>> {
    const record = await this.#records.find(id);
    const known = this.#forwarders.get(id);
    const isCurrent = (ports: Record<string, number>): boolean =>
      Object.entries(record?.ports ?? {}).every(([guest, host]) => host === 0 || ports[guest] === host);
    if (known && known.instance === record?.instance && isCurrent(known.forwarder.ports)) return known.forwarder.ports;
    known?.forwarder.close();
    this.#forwarders.delete(id);
    if (!record) return {};

    const manager = await this.#context.manager();
    const forwarder = new PortForwarder(async (port) => (await manager.machine(id)).connect(port));
    try {
      for (const [guest, host] of Object.entries(record.ports)) await forwarder.listen(Number(guest), host);
    } catch (error) {
      forwarder.close();
      throw error;
    }
    this.#forwarders.set(id, { instance: record.instance, forwarder });
    return forwarder.ports;
  }

  /** The same failure comes again at every tick, and is told once. */
  #report(error: unknown): void {
    const message = messageOf(error);
    if (this.#reported.has(message)) return;
    if (this.#reported.size >= 1000) this.#reported.clear();
    this.#reported.add(message);
    this.#options.onProgress?.({ type: 'notice', message });
  }
}
