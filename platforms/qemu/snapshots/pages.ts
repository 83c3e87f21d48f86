import { readSync } from 'node:fs';
import { GiltError } from '../../../host/errors.js';

export const PAGE_BYTES = 4096;
/** Thousands of short reads are quickest without the thread pool, so they are done this many pages at a time. */
const SLICE_PAGES = 512;

export interface Run {
  /** Where it starts in its list of pages. */
  index: number;
  count: number;
}

/** Cuts `length` pages into runs, in each of which a page follows the one before it. */
export function* runsIn(length: number, follows: (index: number) => boolean): Iterable<Run> {
  for (let index = 0, end = 1; index < length; end++) {
    if (end < length && follows(end)) continue;
    yield { index, count: end - index };
    index = end;
  }
}

export function neighbours(pages: Uint32Array): Iterable<Run> {
  return runsIn(pages.length, (index) => pages[index] === (pages[index - 1] as number) + 1);
}

/** Other work gets its turn between them. */
export async function* slicesOf(pages: Uint32Array): AsyncIterable<Uint32Array> {
  for (let start = 0; start < pages.length; start += SLICE_PAGES) {
    yield pages.subarray(start, start + SLICE_PAGES);
    await new Promise(setImmediate);
  }
}

export function sliceBuffer(): Buffer {
  return Buffer.allocUnsafeSlow(SLICE_PAGES * PAGE_BYTES);
}

/** The part of a buffer of pages that a run takes. */
export function bytesOf(buffer: Buffer, { index, count }: Run): Buffer {
  return buffer.subarray(index * PAGE_BYTES, (index + count) * PAGE_BYTES);
}

export function readWhole(fd: number, into: Buffer, position: number): void {
  if (readSync(fd, into, 0, into.length, position) < into.length)
    throw new GiltError('program-failed', "A machine's memory ended before its last page");
}
