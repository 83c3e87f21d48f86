import { createWriteStream } from 'node:fs';
import { posix } from 'node:path';
import { finished } from 'node:stream/promises';
import type { ByteString } from '../../host/tar.js';
import { foldersAbove } from '../../overlays/files/host-files.js';
import type { Machine } from '../../overlays/machine.js';
import { shell } from '../../overlays/transport.js';
import type { Entry } from './entries.js';
import { whiteoutOf } from './file-tree.js';

/** Path to type and change time. */
export type Listing = Map<ByteString, string>;

type Filter = (path: ByteString, isFile: boolean) => boolean;

const AS_ROOT = { user: 'root', env: { PATH: '/usr/bin:/bin', LC_ALL: 'C', TAR_OPTIONS: '' }, timeoutMs: 3_600_000 };
const LIST = 'find / -xdev -mindepth 1 ! -type s -printf "%y%C@ %P\\0"';
const PACK = ['tar', '-c', '-C', '/', '--format=posix', '--numeric-owner', '--xattrs', '--xattrs-include=*'];

/**
 * The engines' own diff goes by size and modification time, which normalised files share, and they can export a layer
 * only with the whole image. A change time moves with every change.
 */
export async function listFiles(machine: Machine, signal?: AbortSignal): Promise<Listing> {
  const text = await machine.mustRead("Listing the image's files", shell(LIST), { ...AS_ROOT, signal }, 'latin1');
  const lines = text.split('\0').slice(0, -1);
  return new Map(lines.map((line) => [line.slice(line.indexOf(' ') + 1), line.slice(0, line.indexOf(' '))]));
}

/** Processes that a step left running must not write while its layer is read. */
export async function endProcesses(machine: Machine, signal?: AbortSignal): Promise<void> {
  await machine.exec(shell('kill -KILL -1'), { ...AS_ROOT, signal });
}

/** Writes what changed in the container since `before` to the tar `spool`. Returns the whiteouts for what is gone. */
export async function saveChanges(
  machine: Machine,
  before: Listing,
  spool: string,
  isLeftOut: Filter,
  signal?: AbortSignal,
): Promise<Entry[]> {
  const { changed, deleted } = compareListings(before, await listFiles(machine, signal), isLeftOut);
  const stdin = Buffer.from(changed.map((path) => `${path}\0`).join(''), 'latin1');
  const stdout = createWriteStream(spool, { highWaterMark: 4 << 20 });
  const command = [...PACK, '--no-recursion', '--null', '--verbatim-files-from', '--files-from=-'];
  await machine
    .mustRun('Reading the changed files', command, { ...AS_ROOT, stdin, stdout, signal })
    .finally(() => stdout.end());
  await finished(stdout);
  return deleted.map(whiteoutOf);
}

export function compareListings(
  before: Listing,
  after: Listing,
  isLeftOut: Filter,
): { changed: ByteString[]; deleted: ByteString[] } {
  const isKept = ([path, state]: [ByteString, string]): boolean => !isLeftOut(path, state.startsWith('f'));
  const isFolderNow = (path: ByteString): boolean => path === '.' || after.get(path)?.startsWith('d') === true;
  const changed = [...after].filter((item) => before.get(item[0]) !== item[1] && isKept(item)).map(([path]) => path);
  // One whiteout covers all that was in a folder.
  const deleted = [...before]
    .filter((item) => !after.has(item[0]) && isFolderNow(posix.dirname(item[0])) && isKept(item))
    .map(([path]) => path);
  const parents = [...changed, ...deleted].flatMap((path) => foldersAbove(`/${path}`)).map((path) => path.slice(1));
  return { changed: [...new Set([...parents, ...changed])], deleted };
}
