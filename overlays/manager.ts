import { existsSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { GiltError, hasCode } from '../host/errors.js';
import { randomId } from '../host/files.js';
import type { Host } from '../host/host.js';
import { checkName, NAME_PATTERN } from '../host/names.js';
import { mapParallel } from '../host/parallel.js';
import { identify } from '../host/processes.js';
import type { CallOptions } from '../host/progress.js';
import { moveToTrash } from '../host/staging.js';
import type { Golden } from '../registry/golden.js';
import type { Lease } from '../registry/local/leases.js';
import type { Store } from '../registry/local/store.js';
import type { StoredPlatform } from '../registry/settings.js';
import { collectGarbage } from './collect.js';
import type { Driver, Drivers, MachineSpec } from './driver.js';
import { type OverlayBackend, OverlayHandle } from './handle.js';
import type { Machine } from './machine.js';
import {
  checkHasGolden,
  checkReady,
  hasPorts,
  isExpired,
  noSuchOverlay,
  type OverlayRecord,
  Records,
} from './records.js';
import { replaceMachine } from './reset.js';
import type { ServiceClient } from './service-client.js';
import { type Choices, resolveStartOptions } from './start-options.js';
import { StatusReader } from './status.js';
import { deleteFromTrash, emptyTrash } from './trash.js';
import type { Overlay, OverlayInfo, Overlays, StartOptions } from './types.js';

export interface ManagerParts extends Pick<OverlayBackend, 'commit' | 'diff'> {
  host: Host;
  store: Store;
  drivers: Drivers;
  service: ServiceClient;
  driverFor(platform: StoredPlatform): Promise<Driver>;
  /** Fails with advice when there is no such image. */
  findGolden(image: string, lease?: Lease): Promise<Golden>;
}

/** An overlay that nobody can reset or remove until this is disposed of. */
export interface HeldOverlay extends Disposable {
  record: OverlayRecord;
  golden: Golden;
  driver: Driver;
  spec: MachineSpec;
  /** Its current machine's. */
  folder: string;
}

/** The overlays on this computer. It keeps no state of its own: each call starts from the records. */
export class OverlayManager implements Overlays, OverlayBackend {
  readonly commit: OverlayBackend['commit'];
  readonly diff: OverlayBackend['diff'];
  readonly #parts: ManagerParts;
  readonly #records: Records;
  readonly #status: StatusReader;

  constructor(parts: ManagerParts) {
    this.commit = parts.commit;
    this.diff = parts.diff;
    this.#parts = parts;
    this.#records = new Records(parts.host.paths);
    this.#status = new StatusReader(this.#records, (record) => this.#attach(record));
  }

  async start(image: string, options: StartOptions = {}): Promise<Overlay> {
    const [overlay] = await this.#startAll(image, 1, () => options.name, options);
    return overlay as Overlay;
  }

  startMany(image: string, count: number, options: StartOptions = {}): Promise<Overlay[]> {
    return this.#startAll(image, count, (index) => options.name && `${options.name}-${index + 1}`, options);
  }

  async get(id: string): Promise<Overlay> {
    await this.#records.read(id);
    await this.watchOver();
    return new OverlayHandle(id, this);
  }

  async list(): Promise<OverlayInfo[]> {
    const ids = await this.#records.ids();
    if (ids.length > 0) await this.watchOver();
    return (await Promise.all(ids.map((id) => this.#status.describeForList(id)))).filter((info) => info !== undefined);
  }

  async info(id: string): Promise<OverlayInfo> {
    return this.#status.describe(await this.#records.read(id));
  }

  async machine(id: string): Promise<Machine> {
    let record = await this.#records.read(id);
    if (record.phase !== 'ready') {
      using _lock = await this.#records.lock(id);
      record = await this.#records.read(id);
    }
    return this.#attach(checkReady(record));
  }

  async reset(id: string, call: CallOptions): Promise<void> {
    using _lock = await this.#records.lock(id, call.signal);
    const record = checkHasGolden(await this.#records.read(id));
    const [golden, driver] = await this.#partsOf(record);
    await replaceMachine(this.#parts.host.paths, record, driver, this.#spec(golden, record), call).finally(() =>
      this.watchOver(),
    );
  }

  async hold(id: string, signal?: AbortSignal): Promise<HeldOverlay> {
    const lock = await this.#records.lock(id, signal);
    try {
      const record = checkHasGolden(checkReady(await this.#records.read(id)));
      const [golden, driver] = await this.#partsOf(record);
      const [spec, folder] = [this.#spec(golden, record), this.#records.machineFolder(record)];
      return { record, golden, driver, spec, folder, [Symbol.dispose]: () => lock[Symbol.dispose]() };
    } catch (error) {
      lock[Symbol.dispose]();
      throw error;
    }
  }

  async remove(id: string): Promise<void> {
    using _lock = await this.#records.lock(id);
    if (!existsSync(this.#records.folder(id))) throw noSuchOverlay(id);
    await this.#discard(id);
  }

  async removeAll(): Promise<string[]> {
    const ids = await this.#records.ids();
    const results = await Promise.allSettled(ids.map((id) => this.remove(id)));
    for (const result of results)
      if (result.status === 'rejected' && !hasCode(result.reason, 'not-found')) throw result.reason;
    return ids;
  }

  /** Removes the overlay if its time is up or its owner is gone, unless somebody is working on it. */
  async expire(id: string): Promise<void> {
    if (!isExpired(await this.#records.find(id))) return;
    using held = await this.#records.tryLock(id);
    if (held && isExpired(await this.#records.find(id))) await this.#discard(id);
  }

  /** Starts the service if it is not running. It clears up after this process, should that be killed. */
  async watchOver(): Promise<void> {
    await this.#parts.service.ensureRunning();
  }

  /** Lets an ephemeral overlay outlive this process. */
  async disown(id: string): Promise<void> {
    using _lock = await this.#records.lock(id);
    await this.#records.write({ ...(await this.#records.read(id)), owner: undefined });
  }

  /** Does the slow work that a first start would do, such as making warm state. */
  async prepare(golden: Golden, options: StartOptions, count = 1): Promise<Choices> {
    const choices = resolveStartOptions(golden.settings, options, count);
    await this.watchOver();
    await (await this.#parts.driverFor(golden.platform)).prepare(this.#spec(golden, choices), options);
    return choices;
  }

  async #startAll(
    image: string,
    count: number,
    nameAt: (index: number) => string | undefined,
    options: StartOptions,
  ): Promise<Overlay[]> {
    const lastName = nameAt(count - 1);
    if (lastName !== undefined) await this.#checkFree(checkName('overlay id', lastName));
    using lease = this.#parts.store.lease();
    const golden = await this.#parts.findGolden(image, lease);
    const choices = await this.prepare(golden, options, count);

    const overlays: Overlay[] = [];
    try {
      await mapParallel([...Array(count).keys()], availableParallelism(), async (index) => {
        const id =
          nameAt(index) ?? `${NAME_PATTERN.test(image) ? image.slice(0, 80) : 'task'}-${randomId().slice(0, 6)}`;
        await this.#create(id, image, golden, choices, options);
        overlays[index] = new OverlayHandle(id, this);
      });
      return overlays;
    } catch (error) {
      await Promise.allSettled(overlays.map((overlay) => overlay.remove()));
      throw error;
    }
  }

  async #create(id: string, image: string, golden: Golden, choices: Choices, options: StartOptions): Promise<void> {
    using _lock = await this.#records.lock(id, options.signal);
    await this.#checkFree(id);
    const { digest, platform } = golden;
    const identity = {
      version: 1,
      id,
      instance: randomId(),
      image,
      digest,
      platform,
      created_at: new Date().toISOString(),
    } as const;
    const record: OverlayRecord = {
      ...identity,
      ...choices,
      machine: randomId(),
      phase: 'starting',
      owner: identify(process.pid),
    };
    try {
      await this.#records.write(record);
      await this.watchOver();
      const ports = hasPorts(record) ? await this.#parts.service.syncPorts(id) : {};
      const driver = await this.#parts.driverFor(platform);
      await driver.start(this.#records.machineFolder(record), this.#spec(golden, record), options);
      const expires_at = options.ttlMs === undefined ? undefined : new Date(Date.now() + options.ttlMs).toISOString();
      await this.#records.write({
        ...record,
        ports,
        expires_at,
        phase: 'ready',
        owner: options.ephemeral ? record.owner : undefined,
      });
    } catch (error) {
      // What cannot be cleared now stays in the trash. The first failure is the one to report.
      await this.#discard(id).catch(() => {});
      throw error;
    }
  }

  async #checkFree(id: string): Promise<void> {
    if (!(await this.#records.find(id))) return;
    throw new GiltError('conflict', `The overlay "${id}" already exists`, {
      hint: `Choose another name, or run: gilt overlay remove ${id}`,
    });
  }

  /** Call with the overlay's lock held. */
  async #discard(id: string): Promise<void> {
    const { host, store, drivers, service } = this.#parts;
    // A damaged record must not make an overlay impossible to remove.
    const record = await this.#records.find(id).catch(() => undefined);
    const entry = await moveToTrash(host.paths, this.#records.folder(id));
    await deleteFromTrash(host.paths, drivers, entry);
    if (record && hasPorts(record)) await service.syncPorts(id);
    const isNamed = [...(await store.names()).values()].some(({ digest }) => digest === record?.digest);
    if (!isNamed) await collectGarbage(host.paths, store);
    // The machines from before its last resets may still wait there.
    await emptyTrash(host.paths, drivers);
  }

  async #attach(record: OverlayRecord): Promise<Machine> {
    const [golden, driver] = await this.#partsOf(record);
    return driver.attach(this.#records.machineFolder(record), golden.settings);
  }

  #partsOf({ digest, platform }: OverlayRecord): Promise<[Golden, Driver]> {
    return Promise.all([this.#parts.findGolden(digest), this.#parts.driverFor(platform)]);
  }

  #spec(golden: Golden, { options, resources }: Choices): MachineSpec {
    const { store } = this.#parts;
    store.checkWhole(golden);
    return {
      ...options,
      digest: golden.digest,
      files: store.filesOf(golden),
      settings: { ...golden.settings, resources },
    };
  }
}
