import { stat } from 'node:fs/promises';
import { unlessDamaged } from '../../host/documents.js';
import type { Paths } from '../../host/paths.js';
import { readMachineRecord } from '../../overlays/driver.js';
import { isExpired, Records } from '../../overlays/records.js';
import type { Context } from '../context.js';
import { entriesOf, type Sweep } from './sweep.js';

/** In the order in which a machine's folder moves through them. */
const HOMES = ['staging', 'standbys', 'overlays', 'trash'] as const;

/** Returns their ids. */
export async function pruneDeadOverlays(context: Context, sweep: Sweep, cutoff: number): Promise<string[]> {
  const records = new Records(sweep.paths);
  const removed: string[] = [];
  for (const id of await records.ids()) {
    using idle = await records.tryLock(id);
    if (!idle || !(await sweep.attempt(`The overlay ${id}`, () => isDead(context, records, id, cutoff)))) continue;
    await sweep.trash('overlay', records.folder(id), id);
    removed.push(id);
  }
  return removed;
}

async function isDead(context: Context, records: Records, id: string, cutoff: number): Promise<boolean> {
  const record = await records.find(id);
  if (!record || isExpired(record)) return true;
  // Its owner may yet reset it, or it ends by itself. A writable shell's disk holds work by hand.
  if (record.owner || record.expires_at || record.commit_to) return false;
  if (record.phase !== 'ready') return true;
  if (!(await readMachineRecord(records.machineFolder(record)))) return true;
  // Not the listed status, which is also `failed` when the engine gives no answer.
  const status = await (await (await context.manager()).attach(record)).status();
  // One that was shut down may be waiting for a commit.
  return status === 'stopped' ? (await stat(records.folder(id))).mtimeMs <= cutoff : status === 'failed';
}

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
