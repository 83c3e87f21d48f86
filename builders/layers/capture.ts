import { createWriteStream } from 'node:fs';
import { posix } from 'node:path';
import { finished } from 'node:stream/promises';
import type { ByteString } from '../../host/tar.js';
import { foldersAbove } from '../../machine/files/host-files.js';
import type { Machine } from '../../machine/machine.js';
import { guestScript, shell } from '../../machine/transport.js';
import type { Entry } from './entries.js';
import { type FileTree, whiteoutOf } from './file-tree.js';

export interface Listing {
  /** Path to type and change time. */
  files: Map<ByteString, string>;
  /** Folders that have not changed since this time, in seconds, are listed without their content. */
  since: number;
}

export interface Changes {
  changed: ByteString[];
  deleted: ByteString[];
}

type Filter = (path: ByteString, isFile: boolean) => boolean;

const AS_ROOT = { user: 'root', env: { PATH: '/usr/bin:/bin', LC_ALL: 'C', TAR_OPTIONS: '' }, timeoutMs: 3_600_000 };
const PACK = ['tar', '-c', '-C', '/', '--format=posix', '--numeric-owner', '--xattrs', '--xattrs-include=*'];

/**
 * The engines' own diff goes by size and modification time, which normalised files share, and they can export a layer
 * only with the whole image. A change time moves with every change. With `isFinal`, all processes are ended first.
 */
export async function listFiles(machine: Machine, signal?: AbortSignal, { isFinal = false } = {}): Promise<Listing> {
  const script = (isFinal ? 'kill -KILL -1 2>/dev/null || true\n' : '') + guestScript('list-changes.sh');
  const text = await machine.mustRead("Listing the image's files", shell(script), { ...AS_ROOT, signal }, 'latin1');
  const [since, ...lines] = text.split('\0').slice(0, -1);
  const files = new Map(lines.map((line) => [line.slice(line.indexOf(' ') + 1), line.slice(0, line.indexOf(' '))]));
  return { files, since: Number(since) };
}

/** `image` is what the container started from. It stands in for what `before` passed over. */
export function compareListings(before: Listing, after: Listing, image: FileTree, isLeftOut: Filter): Changes {
  const isOld = (state: string): boolean => Number(state.slice(1)) < after.since;
  const then = new Map(before.files);
  for (const [folder] of [...after.files].filter(([, state]) => state.startsWith('d') && !isOld(state))) {
    for (const { path, type } of image.entriesIn(folder).filter((entry) => !then.has(entry.path))) {
      const now = after.files.get(path);
      then.set(path, now && isOld(now) ? now : type === 'file' ? 'f' : '?');
    }
  }
  const isKept = ([path, state]: [ByteString, string]): boolean => !isLeftOut(path, state.startsWith('f'));
  const isOpen = (path: ByteString): boolean => {
    const state = after.files.get(path);
    return path === '.' || (state?.startsWith('d') === true && !isOld(state));
  };
  const changed = [...after.files]
    .filter((item) => then.get(item[0]) !== item[1] && !isOld(item[1]) && isKept(item))
    .map(([path]) => path);
  // One whiteout covers all that was in a folder.
  const deleted = [...then]
    .filter((item) => !after.files.has(item[0]) && isOpen(posix.dirname(item[0])) && isKept(item))
    .map(([path]) => path);
  const parents = [...changed, ...deleted].flatMap((path) => foldersAbove(`/${path}`)).map((path) => path.slice(1));
  return { changed: [...new Set([...parents, ...changed])], deleted };
}

/** Writes the changed files to the tar `spool`. Returns the whiteouts for the deleted ones. */
export async function saveChanges(
  machine: Machine,
  { changed, deleted }: Changes,
  spool: string,
  signal?: AbortSignal,
): Promise<Entry[]> {
  const stdin = Buffer.from(changed.map((path) => `${path}\0`).join(''), 'latin1');
  const stdout = createWriteStream(spool, { highWaterMark: 4 << 20 });
  const command = [...PACK, '--no-recursion', '--null', '--verbatim-files-from', '--files-from=-'];
  await machine
    .mustRun('Reading the changed files', command, { ...AS_ROOT, stdin, stdout, signal })
    .finally(() => stdout.end());
  await finished(stdout);
  return deleted.map(whiteoutOf);
}
