import { hasCode } from '../host/errors.js';
import type { Paths } from '../host/paths.js';
import type { Store, Users } from '../registry/local/store.js';
import { readMachineRecord } from './driver.js';
import { Standbys } from './pools/standbys.js';
import { sweepWarmStates } from './qemu/warm-states.js';
import { Records } from './records.js';
import { listSnapshots } from './snapshots/records.js';

/** Moves the blobs and warm states that nothing uses to the trash. */
export function collectGarbage(paths: Paths, store: Store): Promise<void> {
  return store.collect(() =>
    // While an overlay's record is unreadable, nothing says what it uses.
    overlayUsers(paths).catch((error) => (hasCode(error, 'bad-store') ? undefined : Promise.reject(error))),
  );
}

async function overlayUsers(paths: Paths): Promise<Users> {
  const records = new Records(paths);
  // Standbys first: they move into overlays, and never back.
  const standbys = await new Standbys(paths).all();
  const overlays = await records.all();
  const folders = await Promise.all(overlays.map(({ id }) => records.machineFolders(id)));
  const machines = await Promise.all(
    [...standbys.map(({ folder }) => folder), ...folders.flat()].map((folder) => readMachineRecord(folder)),
  );
  const forked = overlays.flatMap(({ options }) => options.snapshot?.key ?? []);
  const pinned = new Set([...machines.flatMap((machine) => machine?.warm ?? []), ...forked]);
  const goldens = [...standbys, ...overlays, ...(await listSnapshots(paths))].flatMap(({ digest }) => digest ?? []);
  return { goldens, sweep: (inUse) => sweepWarmStates(paths, inUse, pinned) };
}
