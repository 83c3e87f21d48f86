import type { Host } from '../host/host.js';
import type { Golden } from '../registry/golden.js';
import type { Lease } from '../registry/local/leases.js';
import type { Store } from '../registry/local/store.js';
import type { PlatformName } from '../registry/settings.js';
import type { DriverName, Drivers, MachineSpec } from './driver.js';
import type { ServiceClient } from './service-client.js';
import type { Choices } from './start-options.js';

/** What running overlays takes from the rest of gilt. */
export interface Parts {
  host: Host;
  store: Store;
  drivers: Drivers;
  service: ServiceClient;
  driverOf(platform: PlatformName): DriverName;
  /** Fails with advice when there is no such image. */
  findGolden(image: string, lease?: Lease): Promise<Golden>;
}

export function specOf(
  store: Store,
  golden: Golden,
  { options, resources }: Pick<Choices, 'options' | 'resources'>,
): MachineSpec {
  store.checkWhole(golden);
  return {
    ...options,
    digest: golden.digest,
    files: store.filesOf(golden),
    extras: store.extrasOf(golden),
    settings: { ...golden.settings, resources },
  };
}
