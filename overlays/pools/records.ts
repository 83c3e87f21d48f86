import { join } from 'node:path';
import { readDocument, writeDocument } from '../../host/documents.js';
import type { ErrorCode } from '../../host/errors.js';
import { lock } from '../../host/locks.js';
import type { Paths } from '../../host/paths.js';
import type { MachineOptions } from '../../machine/driver.js';
import type { Resources } from '../../registry/settings.js';

export interface PoolRecord {
  image: string;
  /** Tells this setting from an earlier one for the same image. */
  instance: string;
  size: number;
  options: MachineOptions;
  /** Only those that were asked for. The others follow the image. */
  resources: Partial<Resources>;
  /** The variables that chose the container engine. The service may have been started with others. */
  engine: Record<string, string>;
  /** Why the last standby could not be made. */
  failure?: { code?: ErrorCode; message: string; output?: string; hint?: string };
}

interface PoolsDocument {
  version: 1;
  pools: PoolRecord[];
}

export async function readPools(paths: Paths): Promise<PoolRecord[]> {
  return (await readDocument<PoolsDocument>(poolsFile(paths), 1))?.pools ?? [];
}

export async function changePools(paths: Paths, change: (pools: PoolRecord[]) => PoolRecord[]): Promise<void> {
  using _lock = await lock(paths.lock('pools'), { what: 'another change to the pools', timeoutMs: 60_000 });
  const document: PoolsDocument = { version: 1, pools: change(await readPools(paths)) };
  await writeDocument(poolsFile(paths), document);
}

function poolsFile(paths: Paths): string {
  return join(paths.data, 'pools.json');
}
