import type { Server } from 'node:http';
import { isDeepStrictEqual } from 'node:util';
import { runnable } from '../../api/platforms.js';
import type { GatewayRecord } from '../../overlays/addresses.js';
import type { OverlayManager } from '../../overlays/manager.js';
import type { OverlayRecord } from '../../overlays/records.js';
import { closeServer, guardedServer } from '../http/server.js';
import { listenFrom, listenOn } from '../listen.js';
import type { Screens } from '../screens.js';
import { GatewaySite } from './site.js';

type PortName = keyof GatewayRecord['ports'];

/** The two ports of an overlay's gateway. Both serve the same, since clients expect an address for each use. */
export class Gateway {
  readonly site: GatewaySite;
  /** With the ports that it holds. */
  readonly record: GatewayRecord;
  readonly #firstPorts: Record<PortName, number>;
  readonly #servers: Server[] = [];

  constructor(manager: OverlayManager, screens: Screens, overlay: OverlayRecord, wanted: GatewayRecord) {
    this.site = new GatewaySite(manager, screens, overlay);
    this.record = structuredClone(wanted);
    this.#firstPorts = runnable(overlay.platform).ports;
  }

  /** `taken` are ports that others have a claim on, even if nobody listens there now. */
  async listen(taken: Set<number>): Promise<void> {
    const { host, ports } = this.record;
    const reserved = new Set([...taken, ...Object.values(ports)]);
    for (const [name, port] of Object.entries(ports) as [PortName, number][]) {
      const server = guardedServer(this.site, this.record);
      this.#servers.push(server);
      const hint = `Name another with --${name}-port.`;
      ports[name] = await (port
        ? listenOn(server, host, port, hint)
        : listenFrom(server, host, this.#firstPorts[name], reserved));
    }
  }

  serves({ ports, ...access }: GatewayRecord): boolean {
    const { ports: held, ...current } = this.record;
    const hasPorts = Object.entries(ports).every(([name, port]) => port === 0 || held[name as PortName] === port);
    return hasPorts && isDeepStrictEqual(access, current);
  }

  close(): void {
    for (const server of this.#servers) closeServer(server);
    this.site.hangUp();
  }
}
