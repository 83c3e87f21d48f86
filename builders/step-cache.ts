import { chmod, mkdir, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { ifExists, publishFile, readDocument, writeDocument } from '../host/files.js';
import { lock } from '../host/locks.js';
import type { Paths } from '../host/paths.js';
import { type CallOptions, inStep, reportCached } from '../host/progress.js';
import { type Digest, type HashedFile, hexOf, isDigest, keyOf } from '../registry/digest.js';
import { type Entry, readEntries } from './layers/entries.js';

interface StepRecord {
  version: 1;
  /** Not read back: it lets a person compare two keys. */
  inputs: unknown;
  digest: Digest;
  size: number;
}

interface IndexRecord {
  version: 1;
  entries: Entry[];
}

/** The file that each step made, found by all that went into it. */
export class StepCache {
  readonly #paths: Paths;
  readonly #folder: string;
  readonly #reuse: boolean;
  /** Even with `reuse` off, one build makes a thing once. */
  readonly #madeNow = new Set<string>();

  constructor(paths: Paths, { reuse }: { reuse: boolean }) {
    this.#paths = paths;
    this.#folder = join(paths.cache, 'steps');
    this.#reuse = reuse;
  }

  /** The cached result for `inputs`, or else what `make` gives. Of two builds that need it, one makes it. */
  async step(title: string, inputs: unknown, call: CallOptions, make: () => Promise<HashedFile>): Promise<HashedFile> {
    const key = keyOf(inputs);
    using _lock = await lock(this.#paths.lock(`step-${key}`), {
      what: `another build to finish "${title}"`,
      timeoutMs: 86_400_000,
      signal: call.signal,
    });
    const cached = this.#reuse || this.#madeNow.has(key) ? await this.#find(key) : undefined;
    if (!cached) return await inStep(title, call, async () => this.#keep(key, inputs, await make()));
    reportCached(title, call);
    return cached;
  }

  /** The entries of a layer. They are kept, so that a small step does not read the whole image. */
  async entriesOf({ digest, path }: HashedFile): Promise<Entry[]> {
    const file = join(this.#folder, `${hexOf(digest)}.index.json`);
    const withTar = (entries: Entry[], tar: string): Entry[] =>
      entries.map((entry) =>
        typeof entry.body === 'object' ? { ...entry, body: { offset: entry.body.offset, tar } } : entry,
      );
    const known = await readDocument<IndexRecord>(file, 1).catch(() => undefined);
    if (known) return withTar(known.entries, path);
    const entries = await readEntries(path);
    const record: IndexRecord = { version: 1, entries: withTar(entries, '') };
    await mkdir(this.#folder, { recursive: true });
    await writeDocument(file, record, { durable: false });
    return entries;
  }

  async #find(key: string): Promise<HashedFile | undefined> {
    // Anything amiss in a cache is a miss.
    const record = await readDocument<StepRecord>(join(this.#folder, `${key}.json`), 1).catch(() => undefined);
    if (!isDigest(record?.digest)) return undefined;
    const path = join(this.#folder, hexOf(record.digest));
    return (await ifExists(stat(path)))?.size === record.size ? { digest: record.digest, path } : undefined;
  }

  async #keep(key: string, inputs: unknown, { digest, path: made }: HashedFile): Promise<HashedFile> {
    const path = join(this.#folder, hexOf(digest));
    await mkdir(this.#folder, { recursive: true });
    await chmod(made, 0o444);
    await publishFile(made, path);
    const record: StepRecord = { version: 1, inputs, digest, size: (await stat(path)).size };
    await writeDocument(join(this.#folder, `${key}.json`), record);
    this.#madeNow.add(key);
    return { digest, path };
  }
}
