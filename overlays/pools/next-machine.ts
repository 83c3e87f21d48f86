import { existsSync } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { availableMemory, memoryReserve } from '../../host/memory.js';
import { GiB } from '../../host/units.js';
import type { Driver, MachineSpec } from '../../machine/driver.js';
import { deleteFromTrash } from '../../machine/trash.js';
import type { Context } from '../context.js';
import type { OverlayRecord } from '../records.js';
import { Standbys, standbyKey } from './standbys.js';

// From its first reset on, an overlay has a standby of its own.

/** A machine's limit says little: most of that is never touched, or is shared. */
const MAX_ESTIMATE = 2 * GiB;
const GAVE_WAY = 'no-standby';

/** The key of the standby that should wait for this overlay's next reset, if any. */
export function nextMachineKey({ no_standby }: OverlayRecord, driver: Driver, spec: MachineSpec): string | undefined {
  // A standby's `warm` commands could disturb a server that the episode uses.
  const isWanted = !no_standby && !spec.allow?.length && spec.gpus === undefined && (driver.mayStandBy?.(spec) ?? true);
  return isWanted ? standbyKey(spec) : undefined;
}

/** The bytes that must be available for `count` more machines. */
export function roomFor({ host }: Context, { settings }: MachineSpec, count = 1): number {
  return memoryReserve(host.env) + count * Math.min(settings.resources.memory, MAX_ESTIMATE);
}

/** Ends overlays' standbys until `bytes` of memory are available. Those of pools were asked for, and stay. */
export async function giveWay(context: Context, bytes: number): Promise<void> {
  const { host, drivers, records } = context;
  const standbys = new Standbys(host.paths);
  if (availableMemory() >= bytes) return;
  const overlays = await records.all();
  for (const standby of (await standbys.all()).filter(({ overlay }) => overlay)) {
    const owner = overlays.find(({ instance }) => instance === standby.overlay);
    if (owner) await doWithout(context, owner);
    // If its engine is in trouble, the service tries again.
    for (const entry of await standbys.drop([standby]))
      await deleteFromTrash(host.paths, drivers, entry).catch(() => {});
    if (availableMemory() >= bytes) return;
  }
}

/** Lasts until the overlay's next reset. Otherwise the memory that was freed would only be taken again. */
export async function doWithout({ records }: Context, record: OverlayRecord): Promise<void> {
  await writeFile(join(records.machineFolder(record), GAVE_WAY), '').catch(() => {});
}

export function doesWithout({ records }: Context, record: OverlayRecord): boolean {
  return existsSync(join(records.machineFolder(record), GAVE_WAY));
}
