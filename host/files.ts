import { randomBytes } from 'node:crypto';
import { constants, copyFile, link, open, readdir, rename, rm, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { unless } from './errors.js';

export function randomId(): string {
  return randomBytes(6).toString('hex');
}

export function randomToken(): string {
  return randomBytes(20).toString('hex');
}

/** The result of a file operation, or nothing when the file is not there. */
export function ifExists<T>(operation: Promise<T>): Promise<T | undefined> {
  return unless(operation, 'ENOENT', 'ENOTDIR');
}

/** Makes a finished read-only file appear at `target`, whole or not at all. It copies only across file systems. */
export async function publishFile(source: string, target: string): Promise<void> {
  const partial = `${target}.${randomId()}.partial`;
  try {
    await link(source, partial).catch(() => copyFile(source, partial, constants.COPYFILE_FICLONE));
    await syncFile(partial);
    await rename(partial, target);
  } finally {
    await rm(partial, { force: true });
  }
}

/** Whether both exist and are links to one file. */
export async function isSameFile(first: string, second: string): Promise<boolean> {
  const [a, b] = await Promise.all([first, second].map((path) => ifExists(stat(path, { bigint: true }))));
  return a !== undefined && a.ino === b?.ino && a.dev === b.dev;
}

/** The bytes that the files directly in `folder` take on disk. */
export async function diskUsage(folder: string): Promise<number> {
  const names = (await ifExists(readdir(folder))) ?? [];
  const files = await Promise.all(names.map((name) => ifExists(stat(join(folder, name)))));
  return files.reduce((sum, file) => sum + (file?.blocks ?? 0) * 512, 0);
}

export async function syncFile(file: string): Promise<void> {
  const handle = await open(file);
  await handle.sync().finally(() => handle.close());
}

/** The start of a file, filled up with zeros if it is shorter. */
export async function readHead(file: string, length: number): Promise<Buffer> {
  const handle = await open(file);
  return (await handle.read(Buffer.alloc(length), 0, length, 0).finally(() => handle.close())).buffer;
}

/** The end of a log that may be of any size. */
export async function readTail(file: string, maxBytes: number): Promise<string> {
  const handle = await ifExists(open(file));
  if (!handle) return '';
  try {
    const { size } = await handle.stat();
    const length = Math.min(size, maxBytes);
    const { buffer, bytesRead } = await handle.read(Buffer.alloc(length), 0, length, size - length);
    return buffer.toString('utf8', 0, bytesRead);
  } finally {
    await handle.close();
  }
}
