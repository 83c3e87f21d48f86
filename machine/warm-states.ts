import { readdir, rename, rm, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { readDocument, writeDocument } from '../host/documents.js';
import { GiltError } from '../host/errors.js';
import { ifExists, randomId, syncFile } from '../host/files.js';
import { lock } from '../host/locks.js';
import { mapParallel } from '../host/parallel.js';
import type { Paths } from '../host/paths.js';
import type { CallOptions } from '../host/progress.js';
import { inStep } from '../host/progress.js';
import { createStaging } from '../host/staging.js';
import type { Digest } from '../registry/digest.js';
import type { Machine } from './machine.js';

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
export async function findWarmState(paths: Paths, key: string, files: string[]): Promise<WarmState | undefined> {
  const root = paths.dataFolder('warm');
  for (const id of (await readdir(root)).filter((name) => name.startsWith(`${key}-`))) {
    const state = { id, folder: join(root, id) };
    const [record, found] = await Promise.all([readRecord(state.folder), fingerprint(state.folder, files)]);
    if (record?.fingerprint === found) return state;
    await retireWarmState(state);
  }
  return undefined;
}

/** The warm state for `key`. If there is none, one process has `save` write its files into a new folder. */
export async function obtainWarmState(
  paths: Paths,
  { key, golden, files, title }: { key: string; golden: Digest; files: string[]; title: string },
  call: CallOptions,
  save: (folder: string) => Promise<void>,
): Promise<WarmState> {
  const existing = await findWarmState(paths, key, files);
  if (existing) return existing;
  const deadline = { what: 'another process to make the warm state', timeoutMs: 7_200_000, signal: call.signal };
  using _lock = await lock(paths.lock(`warm-${key}`), deadline);
  const make = async (): Promise<WarmState> => {
    await using staging = await createStaging(paths);
    const folder = join(staging.folder, 'warm');
    await save(folder);
    return await publishWarmState(paths, key, golden, folder, files);
  };
  return (await findWarmState(paths, key, files)) ?? (await inStep(title, call, make));
}

/** One failure to wake may be the host's. Two in a row count against the warm state, which is then made again. */
export async function wakeOrRemake(
  obtain: () => Promise<WarmState>,
  wake: (warm: WarmState) => Promise<Machine>,
  afterFailure: (error: GiltError, isRetired: boolean) => Promise<void>,
): Promise<Machine> {
  for (let attempt = 1; ; attempt++) {
    const warm = await obtain();
    try {
      return await wake(warm);
    } catch (error) {
      if (attempt === 3 || !(error instanceof GiltError)) throw error;
      await afterFailure(error, attempt === 2);
      if (attempt === 2) await retireWarmState(warm);
    }
  }
}

export async function publishWarmState(
  paths: Paths,
  key: string,
  golden: Digest,
  staged: string,
  files: string[],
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

/** Each with its golden, unless it is retired. */
export async function listWarmStates(paths: Paths): Promise<(WarmState & { golden?: Digest })[]> {
  const root = paths.dataFolder('warm');
  const describe = async (id: string): Promise<WarmState & { golden?: Digest }> => ({
    id,
    folder: join(root, id),
    golden: (await readRecord(join(root, id)))?.golden,
  });
  return mapParallel(await readdir(root), 16, describe);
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
