import { join } from 'node:path';
import { writeDocument } from '../../host/documents.js';
import { GiltError, messageOf } from '../../host/errors.js';
import { diskUsage, randomId } from '../../host/files.js';
import { lock } from '../../host/locks.js';
import { checkName } from '../../host/names.js';
import { mapParallel } from '../../host/parallel.js';
import type { CallOptions } from '../../host/progress.js';
import { createStaging } from '../../host/staging.js';
import { emptyTrash } from '../../machine/trash.js';
import { publishWarmState } from '../../machine/warm-states.js';
import { lockStore } from '../../registry/local/leases.js';
import { collectGarbage, findGarbageIfKnown } from '../collect.js';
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
  STAGED_SNAPSHOT,
} from './records.js';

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
  const others = await listSnapshots(paths, call);
  if (others.some((other) => other.name === name)) {
    throw new GiltError('conflict', `The snapshot "${name}" already exists`, {
      hint: `Choose another name, or run: gilt snapshot delete ${name}`,
    });
  }
  await using staging = await createStaging(paths);
  const [folder, key] = [join(staging.folder, STAGED_SNAPSHOT), `${SNAPSHOT_PREFIX}${randomId()}`];
  const { files, pausedMs, parent } = await driver.snapshot(held.folder, spec, { folder, key }, call);
  const parentName = [...others, record.options.snapshot].find(
    (other) => other && parent?.startsWith(`${other.key}-`),
  )?.name;
  const saved = { ...recordOf(record, name, key), parent: parentName, paused_ms: Math.round(pausedMs) };
  await writeDocument(join(folder, SNAPSHOT_RECORD), saved);
  call.signal?.throwIfAborted();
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
    const freed = await this.#freedBy(unused);
    const infos = await mapParallel(unused, 16, async (snapshot) => ({
      ...(await describe(snapshot, [])),
      ...(!freed.includes(snapshot.folder) && { size: 0 }),
    }));
    if (!dryRun) await this.#free(unused);
    return infos;
  }

  /** The files of a snapshot stay for as long as another one lies over it. */
  async #freedBy(snapshots: Snapshot[]): Promise<string[]> {
    using _store = await lockStore(this.#context.host.paths);
    const deletedSnapshots = snapshots.map(({ key }) => key);
    return (await findGarbageIfKnown(this.#context, { deletedSnapshots }))?.warmStates ?? [];
  }

  async #free(snapshots: Snapshot[]): Promise<void> {
    for (const snapshot of snapshots) await forgetSnapshot(snapshot);
    await collectGarbage(this.#context);
    await emptyTrash(this.#context.host.paths, this.#context.drivers, { owner: randomId() });
  }
}

function recordOf(record: OverlayRecord, name: string, key: string): SnapshotRecord {
  return {
    version: 1,
    name,
    key,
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
  const { name, image, digest, platform, overlay, created_at, parent = null, paused_ms = null, folder } = snapshot;
  const [size, forks] = [await diskUsage(folder), forksOf(snapshot, overlays)];
  return { name, image, digest, platform, overlay, created_at, parent, paused_ms, size, forks };
}
