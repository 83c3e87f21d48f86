import { createWriteStream } from 'node:fs';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { type Entry, openPromise } from 'yauzl';
import { GiltError, hasCode, messageOf } from '../../host/errors.js';
import { randomId, readHead } from '../../host/files.js';
import type { Host } from '../../host/host.js';
import { runProgram } from '../../host/programs.js';

const DISK_NAME = /\.(qcow2?|img|raw|vmdk|vhdx)$/i;

/** The disk inside a zip or xz file, unpacked into `folder`. Any other file is returned as it is. */
export async function unpackDisk(
  path: string,
  name: string,
  folder: string,
  { env }: Host,
  signal?: AbortSignal,
): Promise<string> {
  const head = (await readHead(path, 6)).toString('latin1');
  const target = join(folder, randomId());
  if (head === '\xfd7zXZ\0') await runProgram('xz', ['-dc', '-T0', '--', path], { env, stdoutFile: target, signal });
  else if (head.startsWith('PK\x03\x04')) {
    await unzip(path, name, target, signal).catch((cause) => {
      if (cause instanceof GiltError || signal?.aborted || hasCode(cause, 'ENOSPC')) throw cause;
      throw new GiltError('bad-image', `${name} is a damaged zip file: ${messageOf(cause)}`, { cause });
    });
  } else return path;
  return target;
}

async function unzip(path: string, name: string, target: string, signal?: AbortSignal): Promise<void> {
  const zip = await openPromise(path, { autoClose: false });
  try {
    const files: Entry[] = [];
    // macOS adds a shadow of each file.
    for await (const entry of zip.eachEntry()) if (!/\/$|^__MACOSX\//.test(entry.fileName)) files.push(entry);
    const [disk, ...others] = files.length === 1 ? files : files.filter(({ fileName }) => DISK_NAME.test(fileName));
    if (!disk || others.length > 0) {
      const names = files.slice(0, 10).map(({ fileName }) => fileName);
      throw new GiltError(
        'bad-image',
        `${name} must hold exactly one disk, and it holds ${names.join(', ') || 'nothing'}`,
      );
    }
    await pipeline(await zip.openReadStreamPromise(disk), createWriteStream(target), { signal });
  } finally {
    zip.close();
  }
}
