import { readdir, rename } from 'node:fs/promises';
import { join } from 'node:path';
import { readDocument, writeDocument } from '../../host/documents.js';
import { ifExists, randomId } from '../../host/files.js';
import type { Paths } from '../../host/paths.js';
import { createStaging, moveToTrash } from '../../host/staging.js';
import type { Driver, MachineSpec } from '../../machine/driver.js';
import type { Machine } from '../../machine/machine.js';
import { type Digest, keyOf } from '../../registry/digest.js';

interface StandbyRecord {
  version: 1;
  pool: string;
  digest: Digest;
}

export interface Standby extends Partial<StandbyRecord> {
  /** Starts with its key, and stays its machine's id in the overlay that takes it. */
  id: string;
  folder: string;
}

export interface MakeOptions {
  signal?: AbortSignal;
  /** Gets the ready machine while it still runs. */
  beforePause?(id: string, machine: Machine): Promise<void>;
}

const RECORD = 'standby.json';

/** Equal for machines that can stand in for each other. */
export function standbyKey(spec: MachineSpec): string {
  const { digest, settings, network, allow = [], cold, emulate, gpus = '', snapshot, location = 'this host' } = spec;
  return keyOf([snapshot?.key ?? digest, settings.resources, network, allow, cold, emulate, gpus, location]).slice(
    0,
    16,
  );
}

/** Ready machines that no task has touched. Each leaves by one rename, so only one process can get it. */
export class Standbys {
  readonly #paths: Paths;

  constructor(paths: Paths) {
    this.#paths = paths;
  }

  async all(): Promise<Standby[]> {
    const root = this.#paths.dataFolder('standbys');
    return Promise.all(
      (await readdir(root)).map(async (id) => {
        // One whose record cannot be read belongs to no pool, and so is dropped.
        const record = await readDocument<StandbyRecord>(join(root, id, RECORD), 1).catch(() => undefined);
        return { ...record, id, folder: join(root, id) };
      }),
    );
  }

  async make(pool: string, driver: Driver, spec: MachineSpec, { signal, beforePause }: MakeOptions): Promise<void> {
    const id = `${standbyKey(spec)}-${randomId()}`;
    await using staging = await createStaging(this.#paths);
    const folder = join(staging.folder, id);
    try {
      const machine = await driver.start(folder, spec, { signal });
      await beforePause?.(id, machine);
      await driver.pause?.(folder, spec.settings);
      const record: StandbyRecord = { version: 1, pool, digest: spec.digest };
      await writeDocument(join(folder, RECORD), record, { durable: false });
      await rename(folder, join(this.#paths.dataFolder('standbys'), id));
    } catch (error) {
      await moveToTrash(this.#paths, folder);
      throw error;
    }
  }

  /** The ids of those that can stand in for a machine of `spec`. */
  async matching(spec: MachineSpec): Promise<string[]> {
    const ids = await readdir(this.#paths.dataFolder('standbys'));
    const key = standbyKey(spec);
    return ids.filter((id) => id.startsWith(key));
  }

  /** Moves a matching standby into the folder `home` and lets it run. Returns its id, or nothing if there is none. */
  async take(driver: Driver, spec: MachineSpec, home: string): Promise<string | undefined> {
    const root = this.#paths.dataFolder('standbys');
    for (const id of await this.matching(spec)) {
      const folder = join(home, id);
      if (!(await ifExists(rename(join(root, id), folder).then(() => true)))) continue;
      try {
        await driver.resume(folder, spec.settings);
        return id;
      } catch {
        // It died while it waited. The next one, or a new machine, serves instead.
        await moveToTrash(this.#paths, folder);
      }
    }
    return undefined;
  }

  async drop(standbys: Standby[]): Promise<void> {
    for (const { folder } of standbys) await moveToTrash(this.#paths, folder);
  }
}
