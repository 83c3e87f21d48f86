import { existsSync } from 'node:fs';
import { chmod, readdir, rename, rm, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { readDocument, writeDocument } from '../../host/documents.js';
import { ifExists, randomId, syncFile } from '../../host/files.js';
import type { Host } from '../../host/host.js';
import type { Paths } from '../../host/paths.js';
import type { Digest } from '../../registry/digest.js';
import { SNAPSHOT_PREFIX, SNAPSHOT_RECORD } from '../snapshots/records.js';
import { createLayer } from './disks.js';

/** `blank` is an empty layer over `disk`. Copying it is quicker than running qemu-img. */
export const WARM_FILES = { ram: 'ram', devices: 'devices', disk: 'disk.qcow2', blank: 'blank.qcow2' } as const;
const QEMU_FILES: string[] = Object.values(WARM_FILES);
const RECORD = 'warm.json';

export interface WarmState {
  id: string;
  folder: string;
}

interface WarmRecord {
  version: 1;
  golden: Digest;
  fingerprint: string;
}

/** A sound warm state for `key`. Damaged ones are retired on the way. */
export async function findWarmState(paths: Paths, key: string, files = QEMU_FILES): Promise<WarmState | undefined> {
  const root = paths.dataFolder('warm');
  for (const id of (await readdir(root)).filter((name) => name.startsWith(`${key}-`))) {
    const state = { id, folder: join(root, id) };
    const [record, found] = await Promise.all([readRecord(state.folder), fingerprint(state.folder, files)]);
    if (record?.fingerprint === found) return state;
    await retireWarmState(state);
  }
  return undefined;
}

/** Turns the folder of a machine that was saved into that of a warm state. */
export async function sealWarmState(host: Host, folder: string, diskSize: number): Promise<void> {
  await rm(join(folder, 'machine.json'));
  await createLayer(host, join(folder, WARM_FILES.blank), WARM_FILES.disk, diskSize);
  for (const name of [WARM_FILES.disk, WARM_FILES.devices]) await chmod(join(folder, name), 0o400);
}

export async function publishWarmState(
  paths: Paths,
  key: string,
  golden: Digest,
  staged: string,
  files = QEMU_FILES,
): Promise<WarmState> {
  for (const name of files) await syncFile(join(staged, name));
  const record: WarmRecord = { version: 1, golden, fingerprint: await fingerprint(staged, files) };
  await writeDocument(join(staged, RECORD), record);
  const id = `${key}-${randomId()}`;
  const folder = join(paths.dataFolder('warm'), id);
  await rename(staged, folder);
  return { id, folder };
}

/** No new machine will use it. Its files stay until the overlays that woke from it are gone. */
export async function retireWarmState({ folder }: WarmState): Promise<void> {
  await rm(join(folder, RECORD), { force: true });
}

export async function retireWarmStatesOf(paths: Paths, isMeant: (golden: Digest) => Promise<boolean>): Promise<void> {
  const root = paths.dataFolder('warm');
  for (const id of await readdir(root)) {
    const record = await readRecord(join(root, id));
    if (record && (await isMeant(record.golden))) await retireWarmState({ id, folder: join(root, id) });
  }
}

/** `pinned` holds ids, and the keys of snapshots that have forks. */
export async function unusedWarmStates(
  paths: Paths,
  goldensInUse: Set<Digest>,
  pinned: Set<string>,
): Promise<string[]> {
  const root = paths.dataFolder('warm');
  const isWanted = async (id: string): Promise<boolean> => {
    if (id.startsWith(SNAPSHOT_PREFIX))
      return pinned.has(id.replace(/-\w+$/, '')) || existsSync(join(root, id, SNAPSHOT_RECORD));
    const record = await readRecord(join(root, id));
    return record !== undefined && goldensInUse.has(record.golden);
  };
  const unused: string[] = [];
  for (const id of await readdir(root)) if (!pinned.has(id) && !(await isWanted(id))) unused.push(join(root, id));
  return unused;
}

/** A warm state is only a cache, so one that cannot be read counts as damaged. */
function readRecord(folder: string): Promise<WarmRecord | undefined> {
  return readDocument<WarmRecord>(join(folder, RECORD), 1).catch(() => undefined);
}

/** Hashing the memory would take longer than a reset. Every write moves a file's change time, and nobody can set it. */
async function fingerprint(folder: string, names: string[]): Promise<string> {
  const files = await Promise.all(names.map((name) => ifExists(stat(join(folder, name), { bigint: true }))));
  return files.map((file) => `${file?.size}@${file?.ctimeNs}`).join(' ');
}
