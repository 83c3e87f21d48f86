import { unlessDamaged } from '../host/documents.js';
import type { Paths } from '../host/paths.js';
import { entriesOf } from '../host/sweep.js';
import { readMachineRecord } from './driver.js';

/** In the order in which a machine's folder moves through them. */
const HOMES = ['staging', 'standbys', 'overlays', 'trash'] as const;

/** Those of `found` that no machine has. A machine's record is written before anything is made for it. */
export async function strays<T>(paths: Paths, found: T[], idOf: (thing: T) => string): Promise<T[]> {
  if (found.length === 0) return [];
  // Twice, since `reset --keep` may move a folder from one overlay to another meanwhile.
  const ids = new Set([...(await machineIds(paths)), ...(await machineIds(paths))]);
  return found.filter((thing) => !ids.has(idOf(thing)));
}

async function machineIds(paths: Paths): Promise<string[]> {
  const ids: string[] = [];
  for (const home of HOMES) {
    for (const entry of await entriesOf(paths.dataFolder(home))) {
      for (const { path } of [entry, ...(await entriesOf(entry.path))]) {
        const record = await unlessDamaged(readMachineRecord(path));
        if (record) ids.push(record.id);
      }
    }
  }
  return ids;
}
