import { availableParallelism } from 'node:os';
import { explainFullDisk } from '../host/disk-space.js';
import { randomId } from '../host/files.js';
import { checkName, NAME_PATTERN } from '../host/names.js';
import { mapParallel } from '../host/parallel.js';
import { identify } from '../host/processes.js';
import type { Golden } from '../registry/golden.js';
import { bindPorts } from './addresses.js';
import { discardOverlay } from './discard.js';
import { type Parts, specOf } from './parts.js';
import { Standbys } from './pools/standbys.js';
import { expiryAfter, type OverlayRecord, Records } from './records.js';
import { findSnapshot, type Snapshot } from './snapshots/records.js';
import { type Choices, gatewayFor, resolveForkOptions, resolveStartOptions } from './start-options.js';
import type { StartOptions } from './types.js';

/** What new overlays start from. */
export type Origin = { image: string } | { snapshot: string };

type NameAt = (index: number) => string | undefined;

/** Makes new overlays. */
export class Starter {
  readonly #parts: Parts;
  readonly #records: Records;

  constructor(parts: Parts) {
    this.#parts = parts;
    this.#records = new Records(parts.host.paths);
  }

  /** Does the slow work that a first start would do, such as making warm state. */
  async prepare(golden: Golden, options: StartOptions, count = 1, snapshot?: Snapshot): Promise<Choices> {
    const { host, store, drivers, driverOf, service } = this.#parts;
    const choices = snapshot
      ? resolveForkOptions(golden.settings, snapshot, options, count)
      : resolveStartOptions(golden.settings, options, count);
    await service.ensureRunning();
    await (await drivers[driverOf(golden.platform)]())
      .prepare(specOf(store, golden, choices), options)
      .catch((error) => Promise.reject(explainFullDisk(host.paths, error)));
    return choices;
  }

  async hasStandby(image: string, options: StartOptions): Promise<boolean> {
    const { host, store, drivers, driverOf, findGolden } = this.#parts;
    const golden = await findGolden(image);
    const spec = specOf(store, golden, resolveStartOptions(golden.settings, options, 1));
    return (await new Standbys(host.paths).matching(await drivers[driverOf(golden.platform)](), spec)).length > 0;
  }

  /** All start, or none is left. Returns their ids. */
  async startAll(origin: Origin, count: number, nameAt: NameAt, options: StartOptions): Promise<string[]> {
    const lastName = nameAt(count - 1);
    if (lastName !== undefined) await this.#records.checkFree(checkName('overlay id', lastName));
    using lease = this.#parts.store.lease();
    const snapshot = 'snapshot' in origin ? await findSnapshot(this.#parts.host.paths, origin.snapshot) : undefined;
    const { image } = snapshot ?? (origin as { image: string });
    const golden = await this.#parts.findGolden(snapshot?.digest ?? image, lease);
    const choices = await this.prepare(golden, options, count, snapshot);
    const stem = snapshot?.name ?? (NAME_PATTERN.test(image) ? image : 'task');

    const ids: string[] = [];
    try {
      await mapParallel([...Array(count).keys()], availableParallelism(), async (index) => {
        const id = nameAt(index) ?? `${stem.slice(0, 80)}-${randomId().slice(0, 6)}`;
        await this.#create(id, image, golden, choices, options);
        ids[index] = id;
      });
      return ids;
    } catch (error) {
      await Promise.allSettled(
        ids.map(async (id) => {
          using _lock = await this.#records.lock(id);
          await discardOverlay(this.#parts, id);
        }),
      );
      throw error;
    }
  }

  async #create(id: string, image: string, golden: Golden, choices: Choices, options: StartOptions): Promise<void> {
    const { host, store, drivers, driverOf, service } = this.#parts;
    const { serve, ttlMs, ephemeral, commitTo } = options;
    using _lock = await this.#records.lock(id, options.signal);
    await this.#records.checkFree(id);
    let record: OverlayRecord = {
      version: 1,
      id,
      instance: randomId(),
      image,
      digest: golden.digest,
      platform: golden.platform,
      created_at: new Date().toISOString(),
      ...choices,
      gateway: serve ? gatewayFor(golden.settings, serve === true ? {} : serve) : undefined,
      commit_to: commitTo,
      machine: randomId(),
      phase: 'starting',
      owner: identify(process.pid),
    };
    try {
      await this.#records.write(record);
      await service.ensureRunning();
      record = await bindPorts(service, record);
      const [driver, spec] = [await drivers[driverOf(golden.platform)](), specOf(store, golden, record)];
      const standby = await new Standbys(host.paths).take(driver, spec, this.#records.folder(id));
      if (!standby) await driver.start(this.#records.machineFolder(record), spec, options);
      options.signal?.throwIfAborted();
      await this.#records.write({
        ...record,
        ...(ttlMs !== undefined && expiryAfter(ttlMs)),
        machine: standby ?? record.machine,
        phase: 'ready',
        owner: ephemeral ? record.owner : undefined,
      });
    } catch (error) {
      const failure = explainFullDisk(host.paths, error);
      // What cannot be cleared now stays in the trash. The first failure is the one to report.
      await discardOverlay(this.#parts, id).catch(() => {});
      throw failure;
    }
  }
}
