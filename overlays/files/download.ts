import { createWriteStream } from 'node:fs';
import { lstat, mkdir, mkdtemp, readdir, rename, rm, stat, symlink, utimes } from 'node:fs/promises';
import { dirname, join, posix, resolve } from 'node:path';
import { PassThrough, type Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { extract } from 'tar-stream';
import { GiltError } from '../../host/errors.js';
import { ifExists } from '../../host/files.js';
import { readTar } from '../../host/tar.js';
import type { Machine } from '../machine.js';
import { shell } from '../transport.js';
import { asRoot, lookUpAccount, resolveGuestPath, type TransferOptions } from './upload.js';

/** Archives the file or folder $1 as ".", or as "./NAME" for a file. A link given as $1 is followed. */
const PACK = `
[ -e "$1" ] || { echo "$1 does not exist" >&2; exit 1; }
if [ -d "$1" ]; then cd "$1"; set -- .; else cd "\${1%/*}/"; set -- --dereference "./\${1##*/}"; fi
# 1 only says that a file changed while it was read.
tar -c --hard-dereference "$@" || [ $? = 1 ]`;

/** As `cp -r`: into `hostPath` when that is a folder, and else under that name. A failed copy changes nothing. */
export async function download(
  machine: Machine,
  guestPath: string,
  hostPath: string,
  options: TransferOptions,
): Promise<void> {
  const home = guestPath.startsWith('/') ? '/' : (await lookUpAccount(machine, machine.settings.user, options)).home;
  const source = resolveGuestPath(home, guestPath);
  const intoFolder = hostPath.endsWith('/') || (await ifExists(stat(hostPath)))?.isDirectory();
  const folder = intoFolder ? hostPath : dirname(resolve(hostPath));
  await mkdir(folder, { recursive: true });
  const scratch = await mkdtemp(join(folder, '.gilt-'));
  try {
    const archive = new PassThrough();
    const packing = machine.mustRun('Copying from the guest', shell(PACK, source), {
      ...asRoot(options),
      stdout: archive,
    });
    const [packed, unpacked] = await Promise.allSettled([
      packing.finally(() => archive.end()),
      unpack(archive, join(scratch, 'copy')),
    ]);
    if (unpacked.status === 'rejected' && (packed.status === 'fulfilled' || unpacked.reason instanceof GiltError))
      throw unpacked.reason;
    if (packed.status === 'rejected') throw packed.reason;
    const name = posix.basename(source);
    const isFolder = unpacked.status === 'fulfilled' && unpacked.value;
    const contentsOnly = /(^|\/)\.$/.test(guestPath) || name === '';
    const target = intoFolder && !contentsOnly ? join(hostPath, name) : resolve(hostPath);
    await merge(join(scratch, 'copy', isFolder ? '' : name), target);
  } finally {
    await rm(scratch, { recursive: true, force: true });
  }
}

/**
 * Unpacks a guest's archive, which is not trusted, into a new folder. No link exists until the last file is written,
 * so none can be written through. Returns whether the archive was of a folder.
 */
export async function unpack(archive: Readable, folder: string): Promise<boolean> {
  const links: { path: string; target: string }[] = [];
  let isFolder = false;
  await mkdir(folder);
  await readTar(archive, extract(), async ({ name, type, mode, mtime, linkname }, body) => {
    if (name.startsWith('/') || name.split('/').includes('..')) {
      throw new GiltError(
        'guest-failed',
        `The guest sent ${JSON.stringify(name)}, which lies outside the copied folder`,
      );
    }
    const path = join(folder, name);
    isFolder ||= type === 'directory';
    await mkdir(type === 'directory' ? path : dirname(path), { recursive: true });
    if (type === 'symlink' && linkname) links.push({ path, target: linkname });
    if (type !== 'file') return;
    await pipeline(body, createWriteStream(path, { mode: mode & 0o777 }));
    await utimes(path, mtime, mtime);
  });
  for (const { path, target } of links) await symlink(target, path);
  return isFolder;
}

async function merge(source: string, target: string): Promise<void> {
  const [incoming, existing] = await Promise.all([lstat(source), ifExists(lstat(target))]);
  if (existing && incoming.isDirectory() !== existing.isDirectory()) {
    const [is, isNot] = existing.isDirectory() ? ['is', 'is not'] : ['is not', 'is'];
    throw new GiltError('conflict', `${target} ${is} a folder, and what the guest has there ${isNot}`);
  }
  if (!existing?.isDirectory()) return rename(source, target);
  for (const name of await readdir(source)) await merge(join(source, name), join(target, name));
}
