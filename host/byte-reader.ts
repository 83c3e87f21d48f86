import { GiltError } from './errors.js';
/** Reads a stream in pieces of known length. Not reading holds the sender back. */
export class ByteReader {
  readonly #chunks: AsyncIterator<Buffer>;
  #rest: Buffer = Buffer.alloc(0);

  constructor(stream: AsyncIterable<Buffer>) {
    this.#chunks = stream[Symbol.asyncIterator]();
  }

  /** Exactly `length` bytes, or nothing when the stream ends first. */
  async take(length: number): Promise<Buffer | undefined> {
    const parts = [this.#rest];
    let size = this.#rest.length;
    while (size < length) {
      const { done, value } = await this.#chunks.next();
      if (done) return undefined;
      parts.push(value);
      size += value.length;
    }
    const all = parts.length === 1 ? this.#rest : Buffer.concat(parts);
    this.#rest = all.subarray(length);
    return all.subarray(0, length);
  }

  /** Drops everything up to the end of `marker`. Returns whether it came. */
  async skipPast(marker: Buffer): Promise<boolean> {
    while (!this.#rest.includes(marker)) {
      const { done, value } = await this.#chunks.next();
      if (done) return false;
      this.#rest = Buffer.concat([this.#rest.subarray(-marker.length), value]);
    }
    this.#rest = this.#rest.subarray(this.#rest.indexOf(marker) + marker.length);
    return true;
  }
}

/** All of a stream that must be small. */
export async function readAtMost(chunks: AsyncIterable<Buffer>, limit: number, what: string): Promise<Buffer> {
  const read: Buffer[] = [];
  let size = 0;
  for await (const chunk of chunks) {
    size += chunk.length;
    if (size > limit) throw new GiltError('bad-image', `${what} is larger than ${limit} bytes`);
    read.push(chunk);
  }
  return Buffer.concat(read);
}
