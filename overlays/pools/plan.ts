import { openHost } from '../../host/host.js';
import type { Lease } from '../../registry/local/leases.js';
import { type Driver, Drivers, type MachineSpec } from '../driver.js';
import { type Parts, specOf } from '../parts.js';
import { withResources } from '../start-options.js';
import type { PoolRecord } from './records.js';
import { type Standby, standbyKey } from './standbys.js';

/** What a pool's standbys should be now. It changes when the image's name moves. */
export interface Plan {
  driver: Driver;
  spec: MachineSpec;
  fits(standby: Standby): boolean;
}

export class Planner {
  readonly #parts: Parts;
  readonly #drivers = new Map<string, Drivers>();

  constructor(parts: Parts) {
    this.#parts = parts;
  }

  async plan({ image, options, resources, engine }: PoolRecord, lease?: Lease): Promise<Plan> {
    const { host, store, findGolden, driverOf } = this.#parts;
    const golden = await findGolden(image, lease);
    const choice = JSON.stringify(engine);
    const drivers = this.#drivers.get(choice) ?? new Drivers(openHost({ ...host.env, ...engine }));
    this.#drivers.set(choice, drivers);
    const driver = await drivers[driverOf(golden.platform)]();
    const spec = specOf(store, golden, { options, resources: withResources(golden.settings.resources, resources) });
    const key = await standbyKey(driver, spec);
    return { driver, spec, fits: ({ id, pool }) => pool === image && id.startsWith(key) };
  }
}
