import type { Paths } from '../host/paths.js';
import type { Store } from '../registry/local/store.js';
import { readMachineRecord } from './driver.js';
import { sweepWarmStates } from './qemu/warm-states.js';
import { Records } from './records.js';

/** Moves the blobs and warm states that nothing uses to the trash. */
export async function collectGarbage(paths: Paths, store: Store): Promise<void> {
  const records = new Records(paths);
  await store.collect(
    async () => (await records.all()).map(({ digest }) => digest),
    async (goldensInUse) => {
      const folders = await Promise.all((await records.ids()).map((id) => records.machineFolders(id)));
      const machines = await Promise.all(folders.flat().map((folder) => readMachineRecord(folder)));
      await sweepWarmStates(paths, goldensInUse, new Set(machines.flatMap((machine) => machine?.warm ?? [])));
    },
  );
}
