import { availableParallelism } from 'node:os';
import { GiltError } from '../host/errors.js';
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
import { type Choices, gatewayFor, resolveStartOptions } from './start-options.js';
import type { StartOptions } from './types.js';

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
  async prepare(golden: Golden, options: StartOptions, count = 1): Promise<Choices> {
    const { store, drivers, driverOf, service } = this.#parts;
    const choices = resolveStartOptions(golden.settings, options, count);
    await service.ensureRunning();
    await (await drivers[driverOf(golden.platform)]()).prepare(specOf(store, golden, choices), options);
    return choices;
  }

  async hasStandby(image: string, options: StartOptions): Promise<boolean> {
    const { host, store, drivers, driverOf, findGolden } = this.#parts;
    const golden = await findGolden(image);
    const spec = specOf(store, golden, resolveStartOptions(golden.settings, options, 1));
    return (await new Standbys(host.paths).matching(await drivers[driverOf(golden.platform)](), spec)).length > 0;
  }

  /** All start, or none is left. Returns their ids. */
  async startAll(image: string, count: number, nameAt: NameAt, options: StartOptions): Promise<string[]> {
    const lastName = nameAt(count - 1);
    if (lastName !== undefined) await this.#checkFree(checkName('overlay id', lastName));
    using lease = this.#parts.store.lease();
    const golden = await this.#parts.findGolden(image, lease);
    const choices = await this.prepare(golden, options, count);

    const ids: string[] = [];
    try {
      await mapParallel([...Array(count).keys()], availableParallelism(), async (index) => {
        const id =
          nameAt(index) ?? `${NAME_PATTERN.test(image) ? image.slice(0, 80) : 'task'}-${randomId().slice(0, 6)}`;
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
    await this.#checkFree(id);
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
      // What cannot be cleared now stays in the trash. The first failure is the one to report.
      await discardOverlay(this.#parts, id).catch(() => {});
      throw error;
    }
  }

  async #checkFree(id: string): Promise<void> {
    if (!(await this.#records.find(id))) return;
    throw new GiltError('conflict', `The overlay "${id}" already exists`, {
      hint: `Choose another name, or run: gilt overlay remove ${id}`,
    });
  }
}
