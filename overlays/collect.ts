import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { unless } from '../host/errors.js';
import { randomId } from '../host/files.js';
import type { Paths } from '../host/paths.js';
import { moveToTrash, trashAbandonedStaging } from '../host/staging.js';
import { readMachineRecord } from '../machine/driver.js';
import { emptyTrash } from '../machine/trash.js';
import { listWarmStates, type WarmState } from '../machine/warm-states.js';
import type { Digest } from '../registry/digest.js';
import { unusedBlobs } from '../registry/local/collection.js';
import { leasedDigests, lockStore } from '../registry/local/leases.js';
import type { NameEntry, PastEntry } from '../registry/local/names.js';
import { sweepPartialFiles } from '../registry/transfer/partial-file.js';
import type { Context } from './context.js';
import { Standbys } from './pools/standbys.js';
import { listSnapshots, SNAPSHOT_PREFIX, SNAPSHOT_RECORD } from './snapshots/records.js';

export interface Garbage {
  blobs: string[];
  warmStates: string[];
  /** The goldens that are in use now, history aside. */
  inUse: Set<Digest>;
}

/** What a dry run takes to be gone already. */
export interface Assumptions {
  isKept?(past: PastEntry): boolean;
  removedOverlays?: string[];
}

/** Deletes what killed processes left, and the blobs and warm states that nothing uses. */
export async function freeUnused(context: Context): Promise<void> {
  const { paths } = context.host;
  const owner = randomId();
  await trashAbandonedStaging(paths, (folder) => moveToTrash(paths, folder, owner));
  await sweepPartialFiles(paths);
  await collectGarbage(context);
  await emptyTrash(paths, context.drivers, { owner });
}

/** Moves the blobs and warm states that nothing uses to the trash. */
export async function collectGarbage(context: Context): Promise<void> {
  const { paths } = context.host;
  using _store = await lockStore(paths);
  // While a record or a document is unreadable, nothing says what it uses. `prune` tells the user.
  const garbage = await unless(findGarbage(context, await context.store.names()), 'bad-store');
  for (const path of garbage ? [...garbage.blobs, ...garbage.warmStates] : []) await moveToTrash(paths, path);
}

/** Call under the store's lock. */
export async function findGarbage(
  { host: { paths }, store, records }: Context,
  names: Map<string, NameEntry>,
  { isKept = () => true, removedOverlays = [] }: Assumptions = {},
): Promise<Garbage> {
  // Leases first: a starting overlay writes its record before it gives up its lease.
  const leased = await leasedDigests(paths);
  // Standbys next: they move into overlays, and never back.
  const standbys = await new Standbys(paths).all();
  const ids = (await records.ids()).filter((id) => !removedOverlays.includes(id));
  const overlays = (await Promise.all(ids.map((id) => records.find(id)))).filter((record) => record !== undefined);
  const folders = await Promise.all(ids.map((id) => records.machineFolders(id)));
  const machines = await Promise.all(
    [...standbys.map(({ folder }) => folder), ...folders.flat()].map((folder) => readMachineRecord(folder)),
  );
  const forked = overlays.flatMap(({ options }) => options.snapshot?.key ?? []);
  const pinned = new Set([...machines.flatMap((machine) => machine?.warm ?? []), ...forked]);
  const users = [...names.values(), ...standbys, ...overlays, ...(await listSnapshots(paths))];
  const inUse = new Set([...leased, ...users.flatMap(({ digest }) => digest ?? [])]);
  return {
    blobs: await unusedBlobs(paths, store, names, inUse, isKept),
    warmStates: await unusedWarmStates(paths, inUse, pinned),
    inUse,
  };
}

/** `pinned` holds ids, and the keys of snapshots that have forks. */
async function unusedWarmStates(paths: Paths, goldensInUse: Set<Digest>, pinned: Set<string>): Promise<string[]> {
  const isWanted = ({ id, folder, golden }: WarmState & { golden?: Digest }): boolean =>
    id.startsWith(SNAPSHOT_PREFIX)
      ? pinned.has(id.replace(/-\w+$/, '')) || existsSync(join(folder, SNAPSHOT_RECORD))
      : golden !== undefined && goldensInUse.has(golden);
  return (await listWarmStates(paths)).flatMap((state) =>
    pinned.has(state.id) || isWanted(state) ? [] : state.folder,
  );
}
