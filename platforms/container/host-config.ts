import type Docker from 'dockerode';
import { GiltError } from '../../host/errors.js';
import type { Host } from '../../host/host.js';
import { lock } from '../../host/locks.js';
import type { MachineSpec } from '../../machine/driver.js';
import { type Engine, type EngineFacts, ifFound } from './engine.js';

/** One for all stores: Docker has addresses for only about thirty networks. */
const ISOLATED_BRIDGE = 'gilt-isolated';

/** The limits, network and devices of a task's container. */
export async function taskHostConfig(
  engine: Engine,
  { settings, network, gpus }: MachineSpec,
): Promise<Docker.HostConfig> {
  const facts = await engine.facts();
  const { memory, cpus } = settings.resources;
  return {
    // With slirp4netns each container has a network of its own, and none reaches the host's loopback.
    NetworkMode: network === 'none' ? 'none' : facts.kind === 'podman' ? 'slirp4netns' : ISOLATED_BRIDGE,
    // A packet made by hand gets past slirp4netns to the host's loopback, and can pose as another container on a bridge.
    CapDrop: ['NET_RAW'],
    // The engines' 64 MB crashes browsers.
    ShmSize: Math.floor(memory / 2),
    ...(facts.limitsMemory && { Memory: memory }),
    ...(facts.limitsCpu && cpus < facts.cpus && { CpuPeriod: 100_000, CpuQuota: cpus * 100_000 }),
    ...(gpus !== undefined && gpuConfig(facts.kind, gpus)),
  };
}

/** Makes the Docker network on which containers reach the outside but not each other. */
export async function ensureNetwork(host: Host, engine: Engine, config: Docker.HostConfig): Promise<void> {
  if (config.NetworkMode !== ISOLATED_BRIDGE) return;
  const exists = (): Promise<unknown> =>
    engine.request('look for its network', (docker) => ifFound(docker.getNetwork(ISOLATED_BRIDGE).inspect()));
  if (await exists()) return;
  using _lock = await lock(host.paths.lock('network'), { what: 'the container network', timeoutMs: 60_000 });
  const network = {
    Name: ISOLATED_BRIDGE,
    CheckDuplicate: true,
    Options: { 'com.docker.network.bridge.enable_icc': 'false' },
  };
  await engine
    .request('create its network', (docker) => docker.createNetwork(network))
    .catch(async (error) => {
      if (!(await exists())) throw error;
    });
}

export function gpuConfig(kind: EngineFacts['kind'], gpus: string): Docker.HostConfig {
  const count = /^[1-9]\d?$/.test(gpus) ? Number(gpus) : undefined;
  const ids = /^device=([\w:-]+(?:,[\w:-]+)*)$/.exec(gpus)?.[1]?.split(',');
  if (gpus !== 'all' && !count && !ids) {
    throw new GiltError('usage', `${JSON.stringify(gpus)} does not choose GPUs`, {
      hint: 'Use all, a number, or device=0,1.',
    });
  }
  if (kind === 'docker') {
    return { DeviceRequests: [{ Capabilities: [['gpu']], ...(ids ? { DeviceIDs: ids } : { Count: count ?? -1 }) }] };
  }
  // Podman ignores DeviceRequests, and takes devices by their CDI names.
  const names = ids ?? (count ? Array.from({ length: count }, (_, index) => `${index}`) : ['all']);
  return {
    Devices: names.map((name) => ({
      PathOnHost: `nvidia.com/gpu=${name}`,
      PathInContainer: '',
      CgroupPermissions: '',
    })),
  };
}
