import { chmod, mkdir, symlink } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { addAbortSignal } from 'node:stream';
import { text } from 'node:stream/consumers';
import { openPromise } from 'yauzl';
import { saveSparse } from '../../registry/transfer/sparse.js';

const [TYPE_BITS, SYMLINK] = [0o170000, 0o120000];

/** Unpacks a package, without the one folder that holds all of it. yauzl refuses names that lead outside. */
export async function unzipPackage(archive: string, folder: string, signal?: AbortSignal): Promise<void> {
  const zip = await openPromise(archive, { autoClose: false });
  const links: [target: string, path: string][] = [];
  try {
    for await (const entry of zip.eachEntry()) {
      if (entry.fileName.endsWith('/')) continue;
      const path = join(folder, entry.fileName.replace(/^[^/]*\//, ''));
      const mode = entry.externalFileAttributes >>> 16;
      await mkdir(dirname(path), { recursive: true });
      const body = await zip.openReadStreamPromise(entry);
      if (signal) addAbortSignal(signal, body);
      if ((mode & TYPE_BITS) === SYMLINK) links.push([await text(body), path]);
      else await saveSparse(path, body).then(() => chmod(path, mode & 0o100 ? 0o755 : 0o644));
    }
  } finally {
    zip.close();
  }
  // Last, so that no file is written through one.
  for (const [target, path] of links) await symlink(target, path);
}
