import { unlessDamaged } from '../host/documents.js';
import { keepReserve, spendReserve } from '../host/reserve.js';
import { moveToTrash } from '../host/staging.js';
import { collectGarbage } from './collect.js';
import type { Parts } from './parts.js';
import { hasListeners, Records } from './records.js';
import { deleteFromTrash, emptyTrash } from './trash.js';

/** Ends an overlay and frees what only it used. Call with its lock held. */
export async function discardOverlay({ host, store, drivers, service }: Parts, id: string): Promise<void> {
  await spendReserve(host.paths);
  const records = new Records(host.paths);
  // A damaged record must not make an overlay impossible to remove.
  const record = await records.find(id).catch(() => undefined);
  const entry = await moveToTrash(host.paths, records.folder(id));
  await deleteFromTrash(host.paths, drivers, entry);
  if (record && hasListeners(record)) await service.syncPorts(id);
  // Nor must damaged names.
  const names = await unlessDamaged(store.names());
  const isNamed = [...(names?.values() ?? [])].some(({ digest }) => digest === record?.digest);
  if (names && (!isNamed || record?.options.snapshot)) await collectGarbage(host.paths, store);
  // The machines from before its last resets may still wait there.
  await emptyTrash(host.paths, drivers);
  await keepReserve(host.paths);
}
