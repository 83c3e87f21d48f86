import { Readable, type Writable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { extract, type Header, type Pack, pack } from 'tar-stream';

/** Bytes, one to a character. File names and extended attributes need not be UTF-8. */
export type ByteString = string;

export type TarHeader = Partial<Header> & { name: string };

export interface TarItem {
  header: TarHeader;
  body?: Buffer | (() => AsyncIterable<Buffer>);
  /** Blocks that go into the archive as they are, just before this entry. */
  preamble?: Buffer;
}

export function toBytes(text: string): ByteString {
  return Buffer.from(text).toString('latin1');
}

export function toText(bytes: ByteString): string {
  return Buffer.from(bytes, 'latin1').toString();
}

/** An entry's names as bytes. tar-stream has decoded those that came in a PAX record. */
export function namesOf({ name, linkname, pax }: Header): { name: ByteString; linkname: ByteString } {
  const { path, linkpath } = (pax ?? {}) as Record<string, string | undefined>;
  return { name: path ? toBytes(path) : name, linkname: linkpath ? toBytes(linkpath) : linkname };
}

/** A tar of `items`. Each body is opened only when the reader gets to it. */
export function tarStream(items: Iterable<TarItem> | AsyncIterable<TarItem>): Readable {
  const archive = pack();
  fill(archive, items).catch((error) => archive.destroy(error));
  return Readable.from(archive as AsyncIterable<Buffer>, { objectMode: false, highWaterMark: 1 << 20 });
}

async function fill(archive: Pack, items: Iterable<TarItem> | AsyncIterable<TarItem>): Promise<void> {
  for await (const { header, body, preamble } of items) {
    if (preamble) archive.push(preamble);
    await new Promise<void>((resolve, reject) => {
      const done = (error?: Error | null): void => (error ? reject(error) : resolve());
      const sink = typeof body === 'function' ? archive.entry(header, done) : archive.entry(header, body ?? '', done);
      sink.on('error', reject);
      if (typeof body === 'function') pipeline(body(), sink as unknown as Writable).catch(reject);
    });
  }
  archive.finalize();
}

/** Gives `visit` each entry, with its names as byte strings. What it leaves unread of a body is skipped. */
export async function readTar(
  source: Readable,
  visit: (header: Header, body: AsyncIterable<Buffer>) => Promise<void>,
): Promise<void> {
  const entries = extract({ filenameEncoding: 'latin1' } as object);
  const feeding = pipeline(source, entries as unknown as Writable);
  // The loop below meets the same failure.
  feeding.catch(() => {});
  for await (const entry of entries) {
    await visit(entry.header, entry as AsyncIterable<Buffer>);
    entry.resume();
  }
  await feeding;
}
