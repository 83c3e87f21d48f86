import { readdir, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { writeDocument } from '../../host/documents.js';
import { GiltError, messageOf } from '../../host/errors.js';
import { ifExists, randomId } from '../../host/files.js';
import { lock } from '../../host/locks.js';
import { checkName } from '../../host/names.js';
import { mapParallel } from '../../host/parallel.js';
import type { CallOptions } from '../../host/progress.js';
import { createStaging } from '../../host/staging.js';
import { emptyTrash } from '../../machine/trash.js';
import { publishWarmState } from '../../machine/warm-states.js';
import { collectGarbage } from '../collect.js';
import type { Context } from '../context.js';
import type { ManagedOverlay } from '../manager.js';
import { lineageOf, type OverlayRecord } from '../records.js';
import type { PruneOptions, SnapshotInfo, Snapshots } from '../types.js';
import {
  findSnapshot,
  forgetSnapshot,
  listSnapshots,
  SNAPSHOT_PREFIX,
  SNAPSHOT_RECORD,
  type Snapshot,
  type SnapshotRecord,
} from './records.js';

const BLOCK_BYTES = 512;

export async function takeSnapshot(
  { host: { paths } }: Context,
  overlay: ManagedOverlay,
  name: string,
  call: CallOptions,
): Promise<SnapshotInfo> {
  const deadline = { what: `another process to take the snapshot ${name}`, timeoutMs: 3_600_000, signal: call.signal };
  using _name = await lock(paths.lock(`snapshot-${checkName('snapshot name', name)}`), deadline);
  await using held = await overlay.hold('A snapshot', call.signal);
  const { record, driver, spec } = held;
  if (!driver.snapshot) {
    throw new GiltError('unsupported', `${record.id} is a ${record.platform} overlay, whose memory cannot be saved`, {
      hint: `To keep its files as an image, run: gilt overlay commit ${record.id} NAME`,
    });
  }
  if ((await listSnapshots(paths, call)).some((other) => other.name === name)) {
    throw new GiltError('conflict', `The snapshot "${name}" already exists`, {
      hint: `Choose another name, or run: gilt snapshot delete ${name}`,
    });
  }
  await using staging = await createStaging(paths);
  const folder = join(staging.folder, 'snapshot');
  const files = await driver.snapshot(held.folder, spec, folder, call);
  const saved = recordOf(record, name);
  await writeDocument(join(folder, SNAPSHOT_RECORD), saved);
  const published = await publishWarmState(paths, saved.key, record.digest, folder, files);
  return await describe({ ...saved, folder: published.folder }, []);
}

/** Warm states that were taken from running tasks, and have names. */
export class SnapshotStore implements Snapshots {
  readonly #context: Context;

  constructor(context: Context) {
    this.#context = context;
  }

  async list(call: CallOptions = {}): Promise<SnapshotInfo[]> {
    const { host, records, drivers } = this.#context;
    const overlays = await records.all(call);
    return mapParallel(await listSnapshots(host.paths, call), 2, async (snapshot) => {
      const checking = (await drivers.forPlatform(snapshot.platform)).checkSnapshot?.(snapshot);
      const error = await checking?.then(() => undefined, messageOf);
      return { ...(await describe(snapshot, overlays)), ...(error && { error }) };
    });
  }

  async delete(name: string): Promise<void> {
    await this.#free([await findSnapshot(this.#context.host.paths, name)]);
  }

  async prune({ olderThanMs = 0, dryRun }: PruneOptions = {}): Promise<SnapshotInfo[]> {
    const overlays = await this.#context.records.all();
    const unused = (await listSnapshots(this.#context.host.paths, {})).filter(
      (snapshot) =>
        forksOf(snapshot, overlays).length === 0 && Date.parse(snapshot.created_at) <= Date.now() - olderThanMs,
    );
    const infos = await Promise.all(unused.map((snapshot) => describe(snapshot, [])));
    if (!dryRun) await this.#free(unused);
    return infos;
  }

  async #free(snapshots: Snapshot[]): Promise<void> {
    for (const snapshot of snapshots) await forgetSnapshot(snapshot);
    await collectGarbage(this.#context);
    await emptyTrash(this.#context.host.paths, this.#context.drivers, { owner: randomId() });
  }
}

function recordOf(record: OverlayRecord, name: string): SnapshotRecord {
  return {
    version: 1,
    name,
    key: `${SNAPSHOT_PREFIX}${randomId()}`,
    overlay: record.id,
    ...lineageOf(record),
    options: { ...record.options, cold: false, snapshot: undefined },
    guest_ports: Object.keys(record.ports).map(Number),
    created_at: new Date().toISOString(),
  };
}

function forksOf({ key }: Snapshot, overlays: OverlayRecord[]): string[] {
  return overlays.filter(({ options }) => options.snapshot?.key === key).map(({ id }) => id);
}

async function describe(snapshot: Snapshot, overlays: OverlayRecord[]): Promise<SnapshotInfo> {
  const { name, image, digest, platform, overlay, created_at, folder } = snapshot;
  const names = (await ifExists(readdir(folder))) ?? [];
  const files = await Promise.all(names.map((file) => ifExists(stat(join(folder, file)))));
  const size = files.reduce((sum, file) => sum + (file?.blocks ?? 0) * BLOCK_BYTES, 0);
  return { name, image, digest, platform, overlay, created_at, size, forks: forksOf(snapshot, overlays) };
}
