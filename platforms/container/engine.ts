import { statSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import Docker from 'dockerode';
import { contextAddress } from '../../host/docker-config.js';
import { type ErrorCode, GiltError, messageOf } from '../../host/errors.js';
import type { Host } from '../../host/host.js';
import { OutputLines } from '../../host/output-lines.js';
import type { OnProgress } from '../../host/progress.js';
import { notify } from '../../host/progress.js';
import { within } from '../../host/waiting.js';
import { podmanSocket, startPodmanService } from './podman-service.js';

/** The address of gilt's own Podman service. Any other address is a URL as in DOCKER_HOST. */
export const OWN_PODMAN = 'podman';

const ANSWER_TIMEOUT_MS = 20_000;
const REQUEST_TIMEOUT_MS = 300_000;

export interface EngineFacts {
  kind: 'docker' | 'podman';
  version: string;
  cpus: number;
  limitsMemory: boolean;
  limitsCpu: boolean;
}

/** A container engine, reached through its Docker API. */
export class Engine {
  readonly address: string;
  readonly #host: Host;
  readonly #docker: Docker;
  #facts: EngineFacts | undefined;

  constructor(host: Host, address: string) {
    this.address = address;
    this.#host = host;
    this.#docker = new Docker(clientOptions(address === OWN_PODMAN ? `unix://${podmanSocket(host)}` : address));
  }

  /** The first engine that answers, or else gilt's own Podman service. */
  static async find(host: Host, onProgress?: OnProgress): Promise<Engine> {
    if (host.env.GILT_ENGINE === OWN_PODMAN) return new Engine(host, OWN_PODMAN);
    const chosen = host.env.DOCKER_HOST || (await contextAddress(host.env));
    const usual = ['/var/run/docker.sock', join(host.env.HOME ?? homedir(), '.docker/run/docker.sock')];
    for (const address of chosen ? [chosen] : usual.map((path) => `unix://${path}`)) {
      const engine = new Engine(host, address);
      if (await engine.#answers()) return engine;
    }
    if (chosen) notify({ onProgress }, `No engine answers at ${chosen}; using gilt's own Podman.`);
    return new Engine(host, OWN_PODMAN);
  }

  /** Makes one API request. `what` completes "Could not …". */
  async request<T>(what: string, send: (docker: Docker) => Promise<T>, timeoutMs = REQUEST_TIMEOUT_MS): Promise<T> {
    // The service exits when idle. Asking first also restarts its idle timer.
    if (this.address === OWN_PODMAN && !(await this.#answers()))
      await startPodmanService(this.#host, () => this.#answers());
    try {
      return await within({ what: `the container engine to ${what}`, timeoutMs }, send(this.#docker));
    } catch (cause) {
      if (cause instanceof GiltError || (cause as Error).name === 'AbortError') throw cause;
      const reason = (cause as { json?: { message?: string } }).json?.message ?? messageOf(cause);
      throw new GiltError('engine', `Could not ${what}: ${reason.trim()}`, {
        cause,
        hint: statusOf(cause) ? undefined : `Check that the engine at ${this.address} is running, with: gilt doctor`,
      });
    }
  }

  /** Changes when gilt's own service starts anew. Unlike Docker's, its commands outlive it, cut off from their output. */
  incarnation(): number | undefined {
    if (this.address !== OWN_PODMAN) return undefined;
    return statSync(podmanSocket(this.#host), { throwIfNoEntry: false })?.mtimeMs;
  }

  async facts(): Promise<EngineFacts> {
    this.#facts ??= await this.request('describe itself', async (docker): Promise<EngineFacts> => {
      const info = await docker.info();
      const isPodman = 'BuildahVersion' in info;
      return {
        kind: isPodman ? 'podman' : 'docker',
        version: info.ServerVersion,
        cpus: info.NCPU,
        // Rootless Podman claims limits that it can only enforce through systemd.
        limitsMemory: info.MemoryLimit && !(isPodman && info.Rootless && info.CgroupDriver !== 'systemd'),
        limitsCpu: info.CpuCfsQuota && !(isPodman && info.Rootless && info.CgroupDriver !== 'systemd'),
      };
    });
    return this.#facts;
  }

  #answers(): Promise<boolean> {
    return within({ what: 'the engine', timeoutMs: ANSWER_TIMEOUT_MS }, this.#docker.ping()).then(
      () => true,
      () => false,
    );
  }
}

/** The HTTP status of a refused request. */
export function statusOf(error: unknown): number | undefined {
  return (error as { statusCode?: number } | undefined)?.statusCode;
}

/** The engine's answer, or nothing when it has no such thing. */
export async function ifFound<T>(request: Promise<T>): Promise<T | undefined> {
  try {
    return await request;
  } catch (error) {
    if (statusOf(error) === 404) return undefined;
    throw error;
  }
}

/** Reads the answer to a build, a pull or a load. A failure comes with status 200, as one of its events. */
export async function followEvents(
  events: NodeJS.ReadableStream,
  code: ErrorCode,
  failure: string,
  onProgress?: OnProgress,
): Promise<void> {
  const output = new OutputLines(onProgress);
  for await (const line of createInterface({ input: events })) {
    const { stream, error } = JSON.parse(line.trim() || '{}') as { stream?: string; error?: string };
    if (stream) output.write(stream);
    if (error) throw new GiltError(code, `${failure}: ${error.trim()}`, { output: output.tail() || undefined });
  }
}

function clientOptions(address: string): Docker.DockerOptions {
  // dockerode merges in process.env.DOCKER_HOST, which an explicit `undefined` overrides.
  if (address.startsWith('unix://'))
    return { socketPath: address.slice('unix://'.length), host: undefined, protocol: 'http' };
  const withScheme = address.includes('://') ? address : `tcp://${address}`;
  if (!URL.canParse(withScheme)) throw new GiltError('usage', `${address} is not the address of a container engine`);
  const { protocol, hostname, port, username } = new URL(withScheme);
  if (protocol !== 'ssh:') return { host: hostname, port: port || 2375 };
  return { protocol: 'ssh', host: hostname, port: port || 22, username };
}
