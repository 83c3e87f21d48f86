import { createReadStream } from 'node:fs';
import { type FileHandle, open } from 'node:fs/promises';
import { MiB } from '../../host/units.js';

const BLOCK = 16 * 1024;
const ZEROS = Buffer.alloc(MiB);

export function readRange(path: string, offset: number, length: number, signal?: AbortSignal): AsyncIterable<Buffer> {
  if (length === 0) return (async function* () {})();
  return createReadStream(path, { start: offset, end: offset + length - 1, highWaterMark: MiB, signal });
}

export async function isAllZeros(chunks: AsyncIterable<Buffer>): Promise<boolean> {
  for await (const chunk of chunks) if (!isZeros(chunk)) return false;
  return true;
}

/**
 * Writes `chunks` at `offset` and leaves holes for zeros. Returns how many bytes they were. With `isDirty`, zeros
 * are also written where the file has something else.
 */
export async function writeSparse(
  file: FileHandle,
  offset: number,
  chunks: AsyncIterable<Buffer>,
  isDirty = false,
): Promise<number> {
  const batch = Buffer.allocUnsafe(MiB);
  let [position, filled] = [offset, 0];
  const flush = async (): Promise<void> => {
    const data = batch.subarray(0, filled);
    const old = isDirty ? (await file.read(Buffer.alloc(filled), 0, filled, position)).buffer : ZEROS;
    const isThere = (at: number): boolean =>
      data.subarray(at, at + BLOCK).equals(old.subarray(at, Math.min(at + BLOCK, filled)));
    for (let start = 0; start < filled; ) {
      let end = start;
      while (end < filled && !isThere(end)) end += BLOCK;
      // A write may stop short when the disk is nearly full, and only the next one says why.
      for (let at = start; at < Math.min(end, filled); )
        at += (await file.write(data, at, Math.min(end, filled) - at, position + at)).bytesWritten;
      start = end + BLOCK;
    }
    [position, filled] = [position + filled, 0];
  };
  for await (const chunk of chunks) {
    for (let taken = 0; taken < chunk.length; ) {
      const count = chunk.copy(batch, filled, taken);
      [taken, filled] = [taken + count, filled + count];
      if (filled === batch.length) await flush();
    }
  }
  await flush();
  return position - offset;
}

/** A new file with holes for zeros. */
export async function saveSparse(path: string | Buffer, chunks: AsyncIterable<Buffer>, mode?: number): Promise<void> {
  const file = await open(path, 'wx', mode);
  try {
    await file.truncate(await writeSparse(file, 0, chunks));
  } finally {
    await file.close();
  }
}

export function copySparse(source: string, target: string, signal?: AbortSignal): Promise<void> {
  return saveSparse(target, createReadStream(source, { highWaterMark: MiB, signal }));
}

/** For at most 1 MiB. */
export function isZeros(chunk: Buffer): boolean {
  return chunk.equals(ZEROS.subarray(0, chunk.length));
}
