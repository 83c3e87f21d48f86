import { rename } from 'node:fs/promises';
import { randomId } from '../host/files.js';
import { bindPorts } from './addresses.js';
import type { Driver } from './driver.js';
import type { Parts } from './parts.js';
import { expiryAfter, type OverlayRecord, Records } from './records.js';

/** Makes an overlay of its own from `old`'s machine, which runs on. Call with `old`'s lock held, and reset it next. */
export async function setAside(
  { host, service }: Parts,
  old: OverlayRecord,
  driver: Driver,
  wanted?: string,
): Promise<OverlayRecord> {
  const records = new Records(host.paths);
  const id = wanted ?? `${old.id.slice(0, 80)}-kept-${randomId().slice(0, 6)}`;
  // Before the lock, which this process holds if the id is the old one.
  await records.checkFree(id);
  using _lock = await records.lock(id);
  await records.checkFree(id);
  const { image, digest, platform, options, resources, machine, ttl_ms } = old;
  const kept: OverlayRecord = {
    version: 1,
    ...{ id, image, digest, platform, options, resources, machine },
    ...(ttl_ms && expiryAfter(ttl_ms)),
    instance: randomId(),
    created_at: new Date().toISOString(),
    ports: Object.fromEntries(Object.keys(old.ports).map((port) => [port, 0])),
    phase: 'ready',
  };
  await records.write(kept);
  await rename(records.machineFolder(old), records.machineFolder(kept));
  await records.write({ ...old, phase: 'resetting' });
  await driver.followFolder?.(records.machineFolder(kept));
  // Without this the service binds them at its next tick.
  await bindPorts(service, kept).then(
    (bound) => records.write(bound),
    () => {},
  );
  return kept;
}
