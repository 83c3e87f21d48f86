import { existsSync } from 'node:fs';
import { unlessDamaged } from '../host/documents.js';
import { randomId } from '../host/files.js';
import { keepReserve, spendReserve } from '../host/reserve.js';
import { moveToTrash } from '../host/staging.js';
import { deleteFromTrash, emptyTrash } from '../machine/trash.js';
import { cancelWork } from './cancellation.js';
import { collectGarbage } from './collect.js';
import type { Context } from './context.js';
import { Standbys } from './pools/standbys.js';
import { hasListeners, isExpired, noSuchOverlay } from './records.js';

/** With `instance`, a later overlay that has the same id is left alone. */
export async function removeOverlay(context: Context, id: string, instance?: string): Promise<void> {
  const { host, records } = context;
  const checkIsMeant = async (): Promise<unknown> => instance && unlessDamaged(records.read(id, instance));
  await checkIsMeant();
  const wasStarting = await cancelWork(host.paths, id);
  using _lock = await records.lock(id);
  await checkIsMeant();
  if (existsSync(records.folder(id))) await discardOverlay(context, id);
  // A start that is cancelled removes its overlay itself.
  else if (!wasStarting) throw noSuchOverlay(id);
}

/** Removes the overlay if its TTL has expired or its owner is gone, unless somebody is working on it. */
export async function expireOverlay(context: Context, id: string): Promise<void> {
  using held = await context.records.tryLock(id);
  if (held && isExpired(await context.records.find(id))) await discardOverlay(context, id);
}

/** Ends an overlay and frees what only it used. Call with its lock held. */
export async function discardOverlay(context: Context, id: string): Promise<void> {
  const { host, store, drivers, records, service } = context;
  await spendReserve(host.paths);
  // A damaged record must not make an overlay impossible to remove.
  const record = await records.find(id).catch(() => undefined);
  const entry = await moveToTrash(host.paths, records.folder(id));
  await deleteFromTrash(host.paths, drivers, entry);
  if (record?.standby) await new Standbys(host.paths).dropThoseOf(record.instance);
  if (record && hasListeners(record)) await service.syncPorts(id);
  // Nor must damaged names.
  const names = await unlessDamaged(store.names());
  const isNamed = [...(names?.values() ?? [])].some(({ digest }) => digest === record?.digest);
  if (names && (!isNamed || record?.options.snapshot)) await collectGarbage(context);
  // The machines from before its last resets may still wait there.
  await emptyTrash(host.paths, drivers, { owner: record?.instance ?? randomId() });
  await keepReserve(host.paths);
}
