import { appendFile, readdir, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { ifExists, randomId } from '../../host/files.js';
import { lock, tryLock } from '../../host/locks.js';
import type { Paths } from '../../host/paths.js';
import { type Digest, isDigest } from '../digest.js';

/** Taken to change names, to add to a lease and to collect. */
export function lockStore(paths: Paths): Promise<Disposable> {
  return lock(paths.lock('store'), { what: 'another gilt process to release the store', timeoutMs: 120_000 });
}

/** Keeps blobs from collection for as long as this process holds it. It is a locked file that lists them. */
export class Lease implements Disposable {
  /** Whether blobs were put into the store under it, and not only read. */
  hasAdded = false;
  /** The damaged blobs that were replaced under it. */
  readonly mended: Set<Digest> = new Set();
  readonly #paths: Paths;
  readonly #file: string;
  #held: Disposable | undefined;

  constructor(paths: Paths) {
    this.#paths = paths;
    this.#file = join(paths.dataFolder('leases'), randomId());
  }

  /** Call before looking for the blobs: whichever exist after this will stay. */
  async add(...digests: Digest[]): Promise<void> {
    using _store = await lockStore(this.#paths);
    this.#held ??= await lock(this.#file, { what: 'a lease', timeoutMs: 10_000 });
    await appendFile(this.#file, digests.map((digest) => `${digest}\n`).join(''));
  }

  [Symbol.dispose](): void {
    this.#held?.[Symbol.dispose]();
  }
}

/** The digests that live processes hold. Call under the store's lock. Dead processes' leases are deleted. */
export async function leasedDigests(paths: Paths): Promise<Digest[]> {
  const folder = paths.dataFolder('leases');
  const digests: Digest[] = [];
  for (const name of await readdir(folder)) {
    using dead = await tryLock(join(folder, name));
    if (dead) continue;
    const text = await ifExists(readFile(join(folder, name), 'utf8'));
    digests.push(...(text ?? '').split('\n').filter(isDigest));
  }
  return digests;
}
