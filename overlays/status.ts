import { hasCode } from '../host/errors.js';
import { isRunning } from '../host/processes.js';
import { linksOf } from './addresses.js';
import type { Machine } from './machine.js';
import type { OverlayRecord, Records } from './records.js';
import type { MachineStatus } from './transport.js';
import type { OverlayInfo } from './types.js';

type Attach = (record: OverlayRecord) => Promise<Machine>;

export function infoOf(record: OverlayRecord, status: MachineStatus): OverlayInfo {
  const { id, image, digest, platform, ports, created_at, expires_at, commit_to } = record;
  const snapshot = record.options.snapshot?.name;
  return {
    id,
    image,
    digest,
    platform,
    status,
    ports,
    created_at,
    expires_at,
    commit_to,
    snapshot,
    ...linksOf(record),
  };
}

/** Tells how overlays are doing now, by asking their machines. */
export class StatusReader {
  readonly #records: Records;
  readonly #attach: Attach;

  constructor(records: Records, attach: Attach) {
    this.#records = records;
    this.#attach = attach;
  }

  async describe(record: OverlayRecord): Promise<OverlayInfo> {
    return infoOf(record, await this.#status(record));
  }

  /** Nothing for an overlay that is gone, or still on its first start. */
  async describeForList(id: string): Promise<OverlayInfo | undefined> {
    try {
      const record = await this.#records.find(id);
      const isStarting = record?.phase === 'starting' && record.owner && isRunning(record.owner);
      return record && !isStarting ? await this.describe(record) : undefined;
    } catch (error) {
      if (!hasCode(error, 'bad-store')) throw error;
      // Only the id is known, which is enough to remove it.
      return { id, status: 'failed', ports: {} } as OverlayInfo;
    }
  }

  async #status(record: OverlayRecord): Promise<MachineStatus> {
    const status = record.phase === 'ready' ? await this.#machineStatus(record) : await this.#unfinishedStatus(record);
    if (status === 'running') return status;
    // A reset may have begun or ended while we looked.
    const now = await this.#records.find(record.id);
    return now && (now.machine !== record.machine || now.phase !== record.phase) ? this.#status(now) : status;
  }

  async #machineStatus(record: OverlayRecord): Promise<MachineStatus> {
    try {
      return await (await this.#attach(record)).status();
    } catch (error) {
      if (!hasCode(error, 'engine', 'machine-died', 'bad-store')) throw error;
      return 'failed';
    }
  }

  async #unfinishedStatus({ id }: OverlayRecord): Promise<MachineStatus> {
    using abandoned = await this.#records.tryLock(id);
    return abandoned ? 'failed' : 'running';
  }
}
