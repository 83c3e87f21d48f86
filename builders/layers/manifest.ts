import { createHash } from 'node:crypto';
import { createReadStream } from 'node:fs';
import { readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { gunzipSync, gzipSync } from 'node:zlib';
import { randomId } from '../../host/files.js';
import { namesOf, readTar, toText } from '../../host/tar.js';
import { type HashedFile, hashFile, keyOf } from '../../registry/digest.js';
import type { Workspace } from '../build.js';
import { differingKeys, type TitledInputs } from '../cache-misses.js';
import { WHITEOUT } from './file-tree.js';

/** Whether a step gave a layer that a rebuild makes again, and not a disk or a merge of others. */
export function isLayer({ inputs }: TitledInputs): boolean {
  return /^(layer|debian)-/.test(`${inputs.format}`);
}

/** A short hash of each entry of a layer. It tells which files a rebuild changed when the layer itself is gone. */
export function manifestOf(layer: HashedFile, { cache, folder }: Workspace): Promise<HashedFile> {
  return cache.derived({ format: 'manifest-1', layer: layer.digest }, async () => {
    const hashes = new Map<string, string>();
    await readTar(createReadStream(layer.path, { highWaterMark: 1 << 20 }), async (header, body) => {
      const { type, mode, uid, gid, mtime, linkname, pax } = header;
      const hash = createHash('sha256').update(keyOf([type, mode, uid, gid, mtime, linkname, pax]));
      for await (const chunk of body) hash.update(chunk);
      hashes.set(`/${toText(namesOf(header).name)}`, hash.digest('hex').slice(0, 16));
    });
    const path = join(folder, randomId());
    await writeFile(path, gzipSync(JSON.stringify(Object.fromEntries(hashes))));
    return hashFile(path);
  });
}

export async function compareManifests(first: string, second: string): Promise<string[]> {
  const read = async (path: string): Promise<Record<string, string>> =>
    JSON.parse(gunzipSync(await readFile(path)).toString());
  return differingKeys(await read(first), await read(second)).map((path) => path.replace(`/${WHITEOUT}`, '/'));
}
