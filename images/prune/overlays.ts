import { damaged } from '../../host/documents.js';
import type { Sweep } from '../../host/sweep.js';
import { entriesOf } from '../../host/sweep.js';
import { hasMachine } from '../../machine/driver.js';
import type { Context } from '../../overlays/context.js';
import { attach } from '../../overlays/goldens.js';
import type { OverlayRecord } from '../../overlays/records.js';
import { isExpired } from '../../overlays/records.js';

/** Returns their ids. */
export async function pruneDeadOverlays(context: Context, sweep: Sweep, cutoff: number): Promise<string[]> {
  const { records } = context;
  const removed: string[] = [];
  for (const id of await records.ids()) {
    using idle = await records.tryLock(id);
    if (!idle || !(await sweep.attempt(`The overlay ${id}`, () => isDead(context, id, cutoff)))) continue;
    await sweep.trash('overlay', records.folder(id), id);
    removed.push(id);
  }
  return removed;
}

async function isDead(context: Context, id: string, cutoff: number): Promise<boolean> {
  const { records } = context;
  const record = await records.find(id);
  if (!record || isExpired(record)) return true;
  // Its owner may yet reset it, or it ends by itself. A writable shell's disk holds work by hand.
  if (record.owner || record.expires_at || record.commit_to) return false;
  if (record.phase !== 'ready') return true;
  // Without it nothing says whether the machine runs.
  if (!hasMachine(records.machineFolder(record)))
    throw damaged(records.machineFolder(record), 'it has no machine.json');
  // Not the listed status, which is also `failed` when the engine gives no answer.
  const status = await (await attach(context, record)).status();
  // One that was shut down may be waiting for a commit.
  return status === 'stopped' ? (await stoppedAt(context, record)) <= cutoff : status === 'failed';
}

/** A VM writes its log as it shuts down. */
async function stoppedAt({ records, drivers }: Context, record: OverlayRecord): Promise<number> {
  const folder = records.machineFolder(record);
  const told = await (await drivers.forPlatform(record.platform)).stoppedAt?.(folder);
  return Math.max(told ?? 0, ...(await entriesOf(folder)).map(({ stats }) => stats.mtimeMs));
}
