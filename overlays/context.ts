import { type Host, openHost } from '../host/host.js';
import type { Drivers } from '../machine/driver.js';
import { openDrivers } from '../platforms/table.js';
import { Store } from '../registry/local/store.js';
import { OverlayRecords } from './records.js';
import { ServiceClient } from './service-client.js';

/** One store on this computer, with all that work on its images and overlays needs. */
export interface Context {
  host: Host;
  store: Store;
  drivers: Drivers;
  records: OverlayRecords;
  service: ServiceClient;
}

export function openContext(env: NodeJS.ProcessEnv = process.env): Context {
  const host = openHost(env);
  return {
    host,
    store: new Store(host.paths),
    drivers: openDrivers(host),
    records: new OverlayRecords(host.paths),
    service: new ServiceClient(host),
  };
}
