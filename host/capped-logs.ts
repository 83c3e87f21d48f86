import { open } from 'node:fs/promises';
import { ifExists } from './files.js';
import { entriesOf } from './sweep.js';
import { formatSize, MiB } from './units.js';

/** The most that a log may take which is kept as a record: a run's, a build's, or a machine's actions. */
export const MAX_RECORD_BYTES: number = 64 * MiB;
export const TRIM_INTERVAL_MS = 2000;
const TAIL_BYTES = 4 * MiB;

/** Cuts the logs in `folder` that other programs append to, once they are twice as long as the end that is kept. */
export async function trimLogs(folder: string): Promise<void> {
  for (const { path, stats } of await entriesOf(folder, /\.log$/)) {
    const file = stats.size > 2 * TAIL_BYTES && (await ifExists(open(path, 'a+')));
    if (!file) continue;
    try {
      const { size } = await file.stat();
      const { buffer, bytesRead } = await file.read(Buffer.alloc(TAIL_BYTES), 0, TAIL_BYTES, size - TAIL_BYTES);
      await file.truncate();
      await file.appendFile(buffer.subarray(0, bytesRead));
    } finally {
      await file.close();
    }
  }
}

/** Keeps the start and the end of output of any length, within `MAX_RECORD_BYTES`. */
export class HeadAndTail {
  #room = MAX_RECORD_BYTES - TAIL_BYTES;
  #ring: Buffer | undefined;
  #held = 0;

  /** Returns the part of `chunk` to write now. */
  take(chunk: Buffer): Buffer {
    const head = chunk.subarray(0, this.#room);
    this.#room -= head.length;
    for (let taken = head.length; taken < chunk.length; ) {
      this.#ring ??= Buffer.alloc(TAIL_BYTES);
      const count = chunk.copy(this.#ring, this.#held % TAIL_BYTES, taken);
      [taken, this.#held] = [taken + count, this.#held + count];
    }
    return head;
  }

  /** What to write once the output has ended. */
  rest(): Buffer {
    const [ring = Buffer.alloc(0), held] = [this.#ring, this.#held];
    this.#held = 0;
    if (held <= TAIL_BYTES) return Buffer.from(ring.subarray(0, held));
    const gap = Buffer.from(`\ngilt: ${formatSize(held - TAIL_BYTES)} of this log are left out here\n`);
    return Buffer.concat([gap, ring.subarray(held % TAIL_BYTES), ring.subarray(0, held % TAIL_BYTES)]);
  }
}
