import { existsSync } from 'node:fs';
import { copyFile } from 'node:fs/promises';
import { join } from 'node:path';
import { diskFull, explainFullDisk, isDiskFull } from '../host/disk-space.js';
import { GiltError, hasCode } from '../host/errors.js';
import type { CallOptions } from '../host/progress.js';
import type { Golden } from '../registry/golden.js';
import { ACTIONS_FILE } from './actions.js';
import { bindPorts } from './addresses.js';
import { discardOverlay } from './discard.js';
import type { Driver, MachineSpec } from './driver.js';
import { type OverlayBackend, OverlayHandle } from './handle.js';
import type { Machine } from './machine.js';
import { type Parts, specOf } from './parts.js';
import type { Place, Witness } from './place.js';
import {
  checkHasGolden,
  checkReady,
  expiryAfter,
  isExpired,
  noSuchOverlay,
  type OverlayRecord,
  Records,
} from './records.js';
import { replaceMachine } from './reset.js';
import { setAside } from './set-aside.js';
import type { SnapshotStore } from './snapshots/snapshots.js';
import { type Origin, Starter } from './start.js';
import { checkTtl, gatewayFor } from './start-options.js';
import { infoOf, StatusReader } from './status.js';
import type {
  ForkOptions,
  Overlay,
  OverlayInfo,
  ResetOptions,
  ResetResult,
  ServeOptions,
  SnapshotInfo,
  StartOptions,
} from './types.js';

export type ManagerParts = Parts &
  Pick<OverlayBackend, 'commit' | 'diff' | 'setup'> & {
    /** Records what the overlay's machine has done under `runs/`, and returns that folder. */
    recordKept(kept: OverlayRecord): Promise<string>;
  };

/** An overlay that nobody can reset or remove until this is disposed of. */
export interface HeldOverlay extends AsyncDisposable {
  record: OverlayRecord;
  golden: Golden;
  driver: Driver;
  spec: MachineSpec;
  /** Its current machine's. */
  folder: string;
}

/** The overlays on this computer. It keeps no state of its own: each call starts from the records. */
export class OverlayManager implements Place, OverlayBackend {
  readonly commit: OverlayBackend['commit'];
  readonly diff: OverlayBackend['diff'];
  readonly setup: OverlayBackend['setup'];
  readonly parts: ManagerParts;
  readonly #starter: Starter;
  readonly #records: Records;
  readonly #status: StatusReader;

  constructor(parts: ManagerParts) {
    this.commit = parts.commit;
    this.diff = parts.diff;
    this.setup = parts.setup;
    this.parts = parts;
    this.#starter = new Starter(parts);
    this.#records = new Records(parts.host.paths);
    this.#status = new StatusReader(this.#records, (record) => this.attach(record));
  }

  start(image: string, options: StartOptions = {}): Promise<Overlay> {
    return this.#startOne({ image }, options);
  }

  startMany(image: string, count: number, options: StartOptions = {}): Promise<Overlay[]> {
    return this.#startMany({ image }, count, options);
  }

  fork(snapshot: string, options: ForkOptions = {}): Promise<Overlay> {
    return this.#startOne({ snapshot }, options);
  }

  forkMany(snapshot: string, count: number, options: ForkOptions = {}): Promise<Overlay[]> {
    return this.#startMany({ snapshot }, count, options);
  }

  async snapshots(): Promise<SnapshotStore> {
    return new (await import('./snapshots/snapshots.js')).SnapshotStore(this);
  }

  async snapshot(id: string, name: string, call: CallOptions): Promise<SnapshotInfo> {
    return (await this.snapshots()).take(id, name, call);
  }

  /** Whether a start would find its machine waiting. */
  hasStandby(image: string, options: StartOptions): Promise<boolean> {
    return this.#starter.hasStandby(image, options);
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
    return this.attach(await this.whenReady(id));
  }

  checkRoom(failure: unknown): void {
    const { paths } = this.parts.host;
    if (isDiskFull(paths)) throw diskFull(paths, failure);
  }

  /** Its record, after any start or reset that is under way. */
  async whenReady(id: string): Promise<OverlayRecord> {
    const record = await this.#records.read(id);
    if (record.phase === 'ready') return record;
    using _lock = await this.#records.lock(id);
    return checkReady(await this.#records.read(id));
  }

  async attach(record: OverlayRecord): Promise<Machine> {
    const [golden, driver] = await this.#partsOf(record);
    return driver.attach(this.#records.machineFolder(record), golden.settings);
  }

  async open(id: string, options: ServeOptions): Promise<OverlayInfo> {
    const { findGolden, service } = this.parts;
    using _lock = await this.#records.lock(id);
    const old = checkReady(await this.#records.read(id));
    const wanted = { ...old, gateway: gatewayFor((await findGolden(old.digest)).settings, options, old.gateway) };
    await this.#records.write(wanted);
    try {
      await this.#records.write(await bindPorts(service, wanted));
    } catch (error) {
      await this.#records.write(old);
      await service.syncPorts(id).catch(() => {});
      throw error;
    }
    return await this.info(id);
  }

  async renew(id: string, ttlMs?: number): Promise<OverlayInfo> {
    await this.#change(id, (record) => {
      const ttl = ttlMs ?? record.ttl_ms;
      if (ttl !== undefined) return expiryAfter(checkTtl(ttl));
      throw new GiltError('usage', `The overlay ${id} does not expire`, { hint: 'Give it a time to live.' });
    });
    return this.info(id);
  }

  async reset(id: string, { keep, ...call }: ResetOptions): Promise<OverlayInfo & Pick<ResetResult, 'kept'>> {
    await using _lock = await this.#lockForLong(id, call.signal);
    const record = checkHasGolden(await this.#records.read(id));
    const [golden, driver] = await this.#partsOf(record);
    const { host, store, recordKept } = this.parts;
    const spec = specOf(store, golden, record);
    const aside = keep && (await setAside(this.parts, checkReady(record), driver, keep === true ? undefined : keep));
    const recording = aside && recordKept(aside);
    // Before the new machine slows the old one. The reset is finished even if this fails.
    await Promise.allSettled([recording]);
    await replaceMachine(host.paths, record, driver, spec, call)
      .catch((error) => Promise.reject(explainFullDisk(host.paths, error)))
      .finally(() => this.watchOver());
    return {
      ...infoOf(record, 'running'),
      ...(aside && { kept: { overlay: aside.id, path: await (recording as Promise<string>) } }),
    };
  }

  async hold(id: string, signal?: AbortSignal): Promise<HeldOverlay> {
    const lock = await this.#lockForLong(id, signal);
    try {
      const record = checkHasGolden(checkReady(await this.#records.read(id)));
      const [golden, driver] = await this.#partsOf(record);
      const [spec, folder] = [specOf(this.parts.store, golden, record), this.#records.machineFolder(record)];
      return { record, golden, driver, spec, folder, ...lock };
    } catch (error) {
      await lock[Symbol.asyncDispose]();
      throw error;
    }
  }

  async remove(id: string): Promise<void> {
    using _lock = await this.#records.lock(id);
    if (!existsSync(this.#records.folder(id))) throw noSuchOverlay(id);
    await discardOverlay(this.parts, id);
  }

  async removeAll(): Promise<string[]> {
    const ids = await this.#records.ids();
    const results = await Promise.allSettled(ids.map((id) => this.remove(id)));
    for (const result of results)
      if (result.status === 'rejected' && !hasCode(result.reason, 'not-found')) throw result.reason;
    return ids;
  }

  /** Removes the overlay if its time is up or its owner is gone, unless somebody is working on it. */
  async expire(record: OverlayRecord): Promise<void> {
    const { id } = record;
    if (!isExpired(record)) return;
    using held = await this.#records.tryLock(id);
    if (held && isExpired(await this.#records.find(id))) await discardOverlay(this.parts, id);
  }

  /** Starts the service if it is not running. It clears up after this process, should that be killed. */
  async watchOver(): Promise<void> {
    await this.parts.service.ensureRunning();
  }

  async witness(id: string): Promise<Witness> {
    const record = await this.#records.read(id);
    const actions = join(this.#records.machineFolder(record), ACTIONS_FILE);
    return { machine: () => this.attach(record), copyActions: (file) => copyFile(actions, file) };
  }

  disown(id: string): Promise<void> {
    return this.#change(id, () => ({ owner: undefined }));
  }

  /** Does the slow work that a first start would do, such as making warm state. */
  async prepare(golden: Golden, options: StartOptions): Promise<void> {
    await this.#starter.prepare(golden, options);
  }

  async #startOne(origin: Origin, options: StartOptions): Promise<Overlay> {
    const [id] = await this.#starter.startAll(origin, 1, () => options.name, options);
    return new OverlayHandle(id as string, this);
  }

  async #startMany(origin: Origin, count: number, options: StartOptions): Promise<Overlay[]> {
    const nameAt = (index: number): string | undefined => options.name && `${options.name}-${index + 1}`;
    return (await this.#starter.startAll(origin, count, nameAt, options)).map((id) => new OverlayHandle(id, this));
  }

  /** Nobody can renew a locked overlay, so one whose time runs out meanwhile is given it again. */
  async #lockForLong(id: string, signal: AbortSignal | undefined): Promise<AsyncDisposable> {
    const lock = await this.#records.lock(id, signal);
    const lockedAt = Date.now();
    const release = async (): Promise<void> => {
      using _lock = lock;
      const record = await this.#records.find(id);
      const expiry = Date.parse(record?.expires_at ?? '');
      if (record?.ttl_ms && lockedAt < expiry && expiry <= Date.now())
        await this.#records.write({ ...record, ...expiryAfter(record.ttl_ms) });
    };
    return { [Symbol.asyncDispose]: release };
  }

  async #change(id: string, changes: (record: OverlayRecord) => Partial<OverlayRecord>): Promise<void> {
    using _lock = await this.#records.lock(id);
    const record = await this.#records.read(id);
    await this.#records.write({ ...record, ...changes(record) });
  }

  #partsOf({ digest, platform }: OverlayRecord): Promise<[Golden, Driver]> {
    return Promise.all([this.parts.findGolden(digest), this.parts.drivers[this.parts.driverOf(platform)]()]);
  }
}
