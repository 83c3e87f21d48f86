import { once } from 'node:events';
import { dirname, join } from 'node:path';
import { json } from 'node:stream/consumers';
import { type ErrorCode, GiltError } from '../host/errors.js';
import { readTail } from '../host/files.js';
import type { Host } from '../host/host.js';
import { lastLines } from '../host/output-lines.js';
import { CLI_FILE } from '../host/package-files.js';
import type { Paths } from '../host/paths.js';
import { startDetached } from '../host/programs.js';
import { tryConnect } from '../host/sockets.js';
import { poll } from '../host/waiting.js';
import type { OverlayRecord } from './records.js';
import { hasListeners } from './records.js';
import { BACKGROUND_FLAG, endOlderService } from './service-record.js';

export type BoundPorts = Pick<OverlayRecord, 'ports' | 'gateway'>;
export type ServiceReply = BoundPorts | { error: { code: ErrorCode; message: string; hint?: string } };

const TIMEOUT_MS = 60_000;
/** How long a service gets to come up, or an old one to leave, before another is started. */
const RESPAWN_MS = 3000;

export function serviceSocket(paths: Paths): string {
  return join(paths.runtimeFolder(), 'service.sock');
}

/** Starts the store's background service, which also clears up after a killed process, and asks it for ports. */
export class ServiceClient {
  readonly #host: Host;
  #spawnedAt = -Infinity;
  #hasCompared = false;

  constructor(host: Host) {
    this.#host = host;
  }

  /** Returns whether it was running. It does not wait for a new one, which finds its work on disk. */
  async ensureRunning(): Promise<boolean> {
    const { env, paths } = this.#host;
    const socket = await tryConnect(serviceSocket(paths));
    socket?.destroy();
    if (socket) return this.#replaceOlder();
    if (performance.now() - this.#spawnedAt < RESPAWN_MS) return false;
    this.#spawnedAt = performance.now();
    const folders = {
      XDG_DATA_HOME: dirname(paths.data),
      XDG_CACHE_HOME: dirname(paths.cache),
      XDG_STATE_HOME: dirname(paths.state),
    };
    // This process's NODE_OPTIONS may name a debugger port or a loader that the service cannot use.
    startDetached(process.execPath, [CLI_FILE, 'serve', BACKGROUND_FLAG], {
      env: { ...env, ...folders, NODE_OPTIONS: '' },
      logFile: this.#logFile(),
    });
    return false;
  }

  /** Has the service listen as the record on disk says. Returns the record with the ports that it got. */
  async bindPorts(record: OverlayRecord): Promise<OverlayRecord> {
    if (!hasListeners(record)) return record;
    const { ports, gateway } = await this.syncPorts(record.id);
    return { ...record, ports, gateway };
  }

  /** Makes the service's listeners match the overlay's record, or its absence. Returns the ports that it holds. */
  async syncPorts(id: string): Promise<BoundPorts> {
    const reply = await poll({ what: "gilt's background service", timeoutMs: TIMEOUT_MS }, async () =>
      (await this.ensureRunning()) ? this.#post(`/overlays/${id}/ports`).catch(() => undefined) : undefined,
    ).catch(async (cause: Error) => {
      throw new GiltError('timeout', cause.message, { output: lastLines(await readTail(this.#logFile(), 8192)) });
    });
    if ('error' in reply) throw new GiltError(reply.error.code, reply.error.message, { hint: reply.error.hint });
    return reply;
  }

  /** Only once, so that two installs in use at the same time do not keep replacing each other's service. */
  async #replaceOlder(): Promise<boolean> {
    const isFirst = !this.#hasCompared;
    this.#hasCompared = true;
    if (!isFirst || !(await endOlderService(this.#host.paths))) return true;
    // The caller may be about to use an overlay's ports, which were open a moment ago.
    await poll({ what: "gilt's background service", timeoutMs: TIMEOUT_MS }, () => this.ensureRunning());
    return true;
  }

  async #post(path: string): Promise<ServiceReply> {
    const { request } = await import('node:http');
    const options = { socketPath: serviceSocket(this.#host.paths), method: 'POST', path, agent: false };
    const [response] = await once(request({ ...options, signal: AbortSignal.timeout(TIMEOUT_MS) }).end(), 'response');
    return (await json(response)) as ServiceReply;
  }

  #logFile(): string {
    return join(this.#host.paths.runtimeFolder(), 'service.log');
  }
}
