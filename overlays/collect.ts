import { hasCode } from '../host/errors.js';
import type { Paths } from '../host/paths.js';
import { moveToTrash } from '../host/staging.js';
import type { Digest } from '../registry/digest.js';
import { unusedBlobs } from '../registry/local/collection.js';
import { leasedDigests, lockStore } from '../registry/local/leases.js';
import type { NameEntry, PastEntry } from '../registry/local/names.js';
import type { Store } from '../registry/local/store.js';
import { readMachineRecord } from './driver.js';
import { Standbys } from './pools/standbys.js';
import { unusedWarmStates } from './qemu/warm-states.js';
import { Records } from './records.js';
import { listSnapshots } from './snapshots/records.js';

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

/** Moves the blobs and warm states that nothing uses to the trash. */
export async function collectGarbage(paths: Paths, store: Store): Promise<void> {
  using _store = await lockStore(paths);
  // While a record or a document is unreadable, nothing says what it uses. `prune` tells the user.
  const garbage = await findGarbage(paths, store, await store.names()).catch((error) =>
    hasCode(error, 'bad-store') ? undefined : Promise.reject(error),
  );
  for (const path of garbage ? [...garbage.blobs, ...garbage.warmStates] : []) await moveToTrash(paths, path);
}

/** Call under the store's lock. */
export async function findGarbage(
  paths: Paths,
  store: Store,
  names: Map<string, NameEntry>,
  { isKept = () => true, removedOverlays = [] }: Assumptions = {},
): Promise<Garbage> {
  // Leases first: a starting overlay writes its record before it gives up its lease.
  const leased = await leasedDigests(paths);
  // Standbys next: they move into overlays, and never back.
  const standbys = await new Standbys(paths).all();
  const records = new Records(paths);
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
