import { GiltError } from '../host/errors.js';
import { formatSize } from '../host/units.js';
import { RESOURCE_LIMITS, type Resources, type Settings } from '../registry/settings.js';
import type { MachineOptions } from './driver.js';
import type { OverlayRecord } from './records.js';
import type { StartOptions } from './types.js';

export const MAX_COUNT = 1000;
const MAX_TTL_MS = 365 * 86_400_000;

export type Choices = Pick<OverlayRecord, 'options' | 'resources' | 'ports'>;

/** Checks what the caller asked for, and fills in the golden's defaults. */
export function resolveStartOptions(settings: Settings, asked: StartOptions, count: number): Choices {
  const { network = 'nat', cold = false, emulate = false, gpus, ttlMs, ports: requests = [] } = asked;
  demand(isWithin(count, 1, MAX_COUNT), `The count must be a whole number from 1 to ${MAX_COUNT}, not ${count}`);
  demand(network === 'nat' || network === 'none', `The network must be nat or none, not ${network}`);
  demand(
    ttlMs === undefined || (ttlMs > 0 && ttlMs <= MAX_TTL_MS),
    'The time to live must be above 0 and at most 365 days',
  );

  const ports: Record<string, number> = Object.fromEntries(settings.ports.map((port) => [port, 0]));
  for (const { guest, host } of requests) {
    for (const port of [guest, host ?? guest])
      demand(isWithin(port, 1, 65_535), `A port must be from 1 to 65535, not ${port}`);
    demand(host === undefined || count === 1, `${count} overlays cannot share the host port ${host}`);
    demand(!ports[guest] || ports[guest] === host, `The guest port ${guest} is given two host ports`);
    ports[guest] = host ?? 0;
  }
  const options: MachineOptions = { network, cold, emulate, gpus };
  return { options, resources: withResources(settings.resources, { memory: asked.memory, cpus: asked.cpus }), ports };
}

/** `base`, with those of `changes` that are set and within their limits. */
export function withResources<T extends Partial<Resources>>(base: T, changes: Partial<Resources>): T {
  const result = { ...base };
  for (const [name, value] of Object.entries(changes) as [keyof Resources, number | undefined][]) {
    if (value === undefined) continue;
    const { min, max } = RESOURCE_LIMITS[name];
    const show = name === 'cpus' ? String : formatSize;
    demand(isWithin(value, min, max), `The ${name} must be from ${show(min)} to ${show(max)}, not ${show(value)}`);
    result[name] = value;
  }
  return result;
}

function isWithin(value: number, min: number, max: number): boolean {
  return Number.isInteger(value) && value >= min && value <= max;
}

function demand(condition: boolean, problem: string): void {
  if (!condition) throw new GiltError('usage', problem);
}
