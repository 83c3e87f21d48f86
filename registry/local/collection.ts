import { existsSync } from 'node:fs';
import { readdir } from 'node:fs/promises';
import { join } from 'node:path';
import { DamagedError, unlessDamaged } from '../../host/files.js';
import type { Paths } from '../../host/paths.js';
import type { Digest } from '../digest.js';
import type { NameEntry, PastEntry } from './names.js';
import type { Store } from './store.js';

/**
 * The files of the blobs that neither `names` nor `inUse` need. Call under the store's lock. It fails where a
 * document cannot be read, since nothing else says which files are that one's.
 */
export async function unusedBlobs(
  paths: Paths,
  store: Store,
  names: Map<string, NameEntry>,
  inUse: Set<Digest>,
  isKept: (past: PastEntry) => boolean,
): Promise<string[]> {
  const owners = new Map<Digest, string>();
  for (const [name, entry] of names) {
    for (const { digest, source } of [entry, ...entry.history.filter(isKept)])
      for (const document of source ? [digest, source] : [digest]) owners.set(document, name);
  }
  const marked = new Set([...owners.keys(), ...inUse]);
  for (const root of [...marked]) {
    const name = owners.get(root);
    const listing = store.filesListedBy(root);
    const files = await (name ? unlessDamaged(listing) : listing);
    if (!files || (name && !existsSync(store.blobPath(root))))
      throw new DamagedError(`The image "${name}" or its history is damaged`, 'Mend it or delete it.');
    for (const file of files) marked.add(file);
  }
  const folder = paths.dataFolder('blobs/sha256');
  const isUnused = (name: string): boolean => {
    const digest: Digest = `sha256:${name.slice(0, 64)}`;
    // A partial copy starts with its digest, and is kept by the lease of whoever makes it.
    return !(name.length > 64 ? inUse : marked).has(digest);
  };
  return (await readdir(folder)).filter(isUnused).map((name) => join(folder, name));
}
