import { randomBytes } from 'node:crypto';
import { constants, copyFile, link, open, readFile, rename, rm, stat } from 'node:fs/promises';
import { GiltError, hasCode, messageOf } from './errors.js';

export function randomId(): string {
  return randomBytes(6).toString('hex');
}

export function randomToken(): string {
  return randomBytes(20).toString('hex');
}

/** The result of a file operation, or nothing when the file is not there. */
export async function ifExists<T>(operation: Promise<T>): Promise<T | undefined> {
  try {
    return await operation;
  } catch (error) {
    if (hasCode(error, 'ENOENT', 'ENOTDIR')) return undefined;
    throw error;
  }
}

/** Reads one of gilt's own documents. A damaged or newer one is an error, and never taken for a missing one. */
export async function readDocument<T extends { version: number }>(
  file: string,
  version: T['version'],
): Promise<T | undefined> {
  const text = await ifExists(readFile(file, 'utf8'));
  return text === undefined ? undefined : checkVersion(parseJson<T>(text, file), version, file);
}

export function parseJson<T>(text: string, source: string): T {
  try {
    return JSON.parse(text);
  } catch (cause) {
    throw damaged(source, messageOf(cause));
  }
}

export function checkVersion<T extends { version: number }>(
  document: T | undefined,
  version: number,
  source: string,
): T {
  if (typeof document?.version !== 'number') throw damaged(source, 'it has no format version');
  if (document.version === version) return document;
  throw new GiltError('bad-store', `${source} has format version ${document.version}, and this gilt reads ${version}`, {
    hint: 'Upgrade gilt.',
  });
}

/** Unlike a document of a newer format, it may be given up. */
export class DamagedError extends GiltError {
  constructor(message: string, hint = 'gilt has left it as it is. Mend it or restore it from a backup.') {
    super('bad-store', message, { hint });
  }
}

export function damaged(source: string, reason: string): GiltError {
  return new DamagedError(`${source} is damaged: ${reason}`);
}

/** What `reading` gives, or nothing when its document is damaged. */
export function unlessDamaged<T>(reading: Promise<T>): Promise<T | undefined> {
  return reading.catch((error) => (error instanceof DamagedError ? undefined : Promise.reject(error)));
}

/** `durable: false` is for documents about running processes, which mean nothing after a power cut. */
export async function writeDocument(
  file: string,
  document: { version: number },
  { durable = true, indent = 2, isSecret = false } = {},
): Promise<void> {
  const { default: writeFileAtomic } = await import('write-file-atomic');
  await writeFileAtomic(file, `${JSON.stringify(document, null, indent)}\n`, {
    fsync: durable,
    mode: isSecret ? 0o600 : undefined,
  });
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
