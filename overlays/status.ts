import { hasCode, unless } from '../host/errors.js';
import { isRunning } from '../host/processes.js';
import type { MachineStatus } from '../machine/transport.js';
import { linksOf } from './addresses.js';
import type { Context } from './context.js';
import { attach } from './goldens.js';
import type { OverlayRecord } from './records.js';
import type { OverlayInfo } from './types.js';

export function infoOf(record: OverlayRecord, status: MachineStatus): OverlayInfo {
  const { id, image, digest, platform, ports, created_at, expires_at, commit_to } = record;
  const stored = { id, image, digest, platform, status, ports, created_at, expires_at, commit_to };
  return { ...stored, snapshot: record.options.snapshot?.name, ...linksOf(record.gateway) };
}

/** How an overlay is doing now, as its machine says. */
export async function describeOverlay(context: Context, record: OverlayRecord): Promise<OverlayInfo> {
  return infoOf(record, await statusOf(context, record));
}

/** Nothing for an overlay that is gone, or still on its first start. */
export async function describeForList(context: Context, id: string): Promise<OverlayInfo | undefined> {
  try {
    const record = await context.records.find(id);
    const isStarting = record?.phase === 'starting' && record.owner && isRunning(record.owner);
    return record && !isStarting ? await describeOverlay(context, record) : undefined;
  } catch (error) {
    if (!hasCode(error, 'bad-store')) throw error;
    // Only the id is known, which is enough to remove it.
    return { id, status: 'failed', ports: {} } as OverlayInfo;
  }
}

async function statusOf(context: Context, record: OverlayRecord): Promise<MachineStatus> {
  const status = await (record.phase === 'ready' ? machineStatus : unfinishedStatus)(context, record);
  if (status === 'running') return status;
  // A reset may have begun or ended while we looked.
  const now = await context.records.find(record.id);
  return now && (now.machine !== record.machine || now.phase !== record.phase) ? statusOf(context, now) : status;
}

async function machineStatus(context: Context, record: OverlayRecord): Promise<MachineStatus> {
  const status = attach(context, record).then((machine) => machine.status());
  return (await unless(status, 'engine', 'machine-died', 'bad-store')) ?? 'failed';
}

async function unfinishedStatus({ records }: Context, { id }: OverlayRecord): Promise<MachineStatus> {
  using abandoned = await records.tryLock(id);
  return abandoned ? 'failed' : 'running';
}
