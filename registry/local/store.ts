import { existsSync } from 'node:fs';
import { chmod, readdir, readFile, stat, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { GiltError } from '../../host/errors.js';
import { checkVersion, ifExists, publishFile, readHead } from '../../host/files.js';
import type { Paths } from '../../host/paths.js';
import { createStaging, moveToTrash } from '../../host/staging.js';
import { type Attachments, isAttachments } from '../attachments.js';
import { canonicalJson, type Digest, digestOf, type HashedFile, hexOf, isDigest } from '../digest.js';
import {
  blobsOf,
  decodeGolden,
  digestsOf,
  type Extras,
  encodeGolden,
  type Golden,
  type GoldenContent,
  isGoldenDocument,
} from '../golden.js';
import { Lease, leasedDigests, lockStore } from './leases.js';
import { type NameEntry, namesFile, readNames, repoint, writeNames } from './names.js';

export type NameDetails = Pick<
  NameEntry,
  'description' | 'parent' | 'build_key' | 'promise' | 'source' | 'committed_from' | 'pulled_from'
>;

/** Whatever else keeps goldens from collection. */
export interface Users {
  goldens: Digest[];
  /** Runs under the same lock, with the goldens that are in use now, history aside. */
  sweep(inUse: Set<Digest>): Promise<void>;
}

const SMALL_BYTES = 64 * 1024;
const MAX_DOCUMENT_BYTES = 64 * 1024 * 1024;

/** Goldens and their names in the XDG folders. */
export class Store {
  readonly #paths: Paths;

  constructor(paths: Paths) {
    this.#paths = paths;
  }

  blobPath(digest: Digest): string {
    return join(this.#paths.data, 'blobs/sha256', hexOf(digest));
  }

  filesOf(golden: Golden): HashedFile[] {
    return golden.files.map((digest) => ({ digest, path: this.blobPath(digest) }));
  }

  extrasOf({ extras = {} }: Golden): Extras {
    return Object.fromEntries(
      Object.entries(extras).map(([name, digest]) => [name, { digest, path: this.blobPath(digest) }]),
    );
  }

  lease(): Lease {
    return new Lease(this.#paths);
  }

  async names(): Promise<Map<string, NameEntry>> {
    return (await readNames(this.#paths)) ?? new Map();
  }

  /** The golden that a name or digest stands for, kept by `lease` when one is given. */
  async find(image: string, lease?: Lease): Promise<Golden | undefined> {
    const digest = isDigest(image) ? image : (await this.names()).get(image)?.digest;
    if (!digest) return undefined;
    await lease?.add(digest);
    return this.#read(digest);
  }

  missingFile(golden: Golden): HashedFile | undefined {
    return blobsOf(golden)
      .map((digest) => ({ digest, path: this.blobPath(digest) }))
      .find(({ path }) => !existsSync(path));
  }

  checkWhole(golden: Golden): void {
    const missing = this.missingFile(golden);
    if (!missing) return;
    throw new GiltError('bad-store', `The golden ${golden.digest} lacks its file ${missing.path}`, {
      hint: 'Build it again with: gilt image create RECIPE --force',
    });
  }

  /** Adds a golden and its files. Only `lease` keeps it until it gets a name. */
  async add(
    content: Omit<GoldenContent, 'files' | 'extras'>,
    files: HashedFile[],
    lease: Lease,
    extras: Extras = {},
  ): Promise<Golden> {
    const text = encodeGolden({ ...content, files: files.map(({ digest }) => digest), extras: digestsOf(extras) });
    return decodeGolden(await this.addDocument(text, [...files, ...Object.values(extras)], lease), text);
  }

  /** Adds attachments and their files. Only `lease` keeps them until a name's entry lists them. */
  attach(attachments: Attachments, files: HashedFile[], lease: Lease): Promise<Digest> {
    return this.addDocument(canonicalJson(attachments), files, lease);
  }

  async attachments<T extends Attachments>(digest: Digest): Promise<T | undefined> {
    const { data } = (await this.#readDocument(digest)) ?? {};
    return data && isAttachments(data) ? checkVersion(data as T, 1, `The attachments ${digest}`) : undefined;
  }

  /** The entry of a name, or else the newest one with that digest in any name or history. */
  async entryOf(image: string, digest: string = image): Promise<Omit<NameEntry, 'history'> | undefined> {
    const names = await this.names();
    const entries = [...names.values(), ...[...names.values()].flatMap(({ history }) => history)];
    return names.get(image) ?? entries.find((entry) => entry.digest === digest);
  }

  async describe(golden: Golden, details: NameDetails): Promise<NameEntry> {
    const sizes = await Promise.all(this.filesOf(golden).map(async ({ path }) => (await stat(path)).size));
    return {
      digest: golden.digest,
      platform: golden.platform,
      size: sizes.reduce((sum, size) => sum + size, 0),
      created_at: new Date().toISOString(),
      main_file: (golden.medium !== 'layers' && golden.files.at(-1)) || golden.digest,
      resources: golden.settings.resources,
      ...details,
      history: [],
    };
  }

  /** Points `name` at a leased golden. What it pointed at before goes into its history. */
  async setName(name: string, golden: Golden, details: NameDetails, { replace = true } = {}): Promise<NameEntry> {
    const described = await this.describe(golden, details);
    return this.#changeNames((names) => {
      const existing = names.get(name);
      if (existing && !replace) {
        throw new GiltError('conflict', `The image "${name}" already exists`, { hint: 'Pass --force to replace it.' });
      }
      return repoint(names, name, described);
    });
  }

  /** Points `name` at a golden in its history again. Nothing when it has no such name or golden. */
  rollBack(name: string, digest: Digest): Promise<NameEntry | undefined> {
    return this.#changeNames((names) => {
      const past = names.get(name)?.history.find((entry) => entry.digest === digest);
      return past && repoint(names, name, past);
    });
  }

  /** Returns whether there was such a name. */
  deleteName(name: string): Promise<boolean> {
    return this.#changeNames((names) => names.delete(name));
  }

  /** Moves every blob that no name, history, lease or other user needs to the trash. */
  async collect(findUsers: () => Promise<Users | undefined>): Promise<void> {
    using _store = await lockStore(this.#paths);
    const names = await readNames(this.#paths);
    // Without images.json nothing says which blobs are wanted.
    if (!names) return;
    const entries = [...names.values()];
    // Leases first: a starting overlay writes its record before it gives up its lease.
    const leased = await leasedDigests(this.#paths);
    const users = await findUsers();
    if (!users) return;
    const inUse = new Set([...leased, ...users.goldens, ...entries.map(({ digest }) => digest)]);
    const recorded = entries.flatMap((entry) => [entry, ...entry.history]);
    const roots = new Set([
      ...inUse,
      ...recorded.flatMap(({ digest, source }) => (source ? [digest, source] : digest)),
    ]);
    const marked = new Set<Digest>(roots);
    for (const root of roots) for (const file of await this.#filesListedBy(root)) marked.add(file);

    const folder = this.#paths.dataFolder('blobs/sha256');
    for (const name of await readdir(folder)) {
      // A partial copy starts with its digest, and so is kept by its lease.
      if (!marked.has(`sha256:${name.slice(0, 64)}`)) await moveToTrash(this.#paths, join(folder, name));
    }
    await users.sweep(inUse);
  }

  /** Adds a document as it is, with its files. Only `lease` keeps them. */
  async addDocument(text: string | Buffer, files: HashedFile[], lease: Lease): Promise<Digest> {
    await using staging = await createStaging(this.#paths);
    const document = { digest: digestOf(text), path: join(staging.folder, 'document.json') };
    await writeFile(document.path, text);
    await this.#createNamesFile();
    lease.hasAdded = true;
    await lease.add(...[...files, document].map(({ digest }) => digest));
    for (const { digest, path } of [...files, document]) {
      if (existsSync(this.blobPath(digest))) continue;
      await chmod(path, 0o444);
      await publishFile(path, this.blobPath(digest));
    }
    return document.digest;
  }

  async #filesListedBy(digest: Digest): Promise<Digest[]> {
    const golden = await this.#read(digest);
    return golden ? blobsOf(golden) : ((await this.attachments(digest))?.blobs ?? []);
  }

  /** Nothing when the blob is missing or is not a golden's document. */
  async #read(digest: Digest): Promise<Golden | undefined> {
    const document = await this.#readDocument(digest);
    return document && isGoldenDocument(document.data) ? decodeGolden(digest, document.text) : undefined;
  }

  async #readDocument(digest: Digest): Promise<{ text: string; data: object } | undefined> {
    const path = this.blobPath(digest);
    const size = (await ifExists(stat(path)))?.size;
    if (size === undefined || size > MAX_DOCUMENT_BYTES) return undefined;
    // A lease also lists layers, which are not worth reading. Whatever is small is checked, as it may be damaged.
    if (size > SMALL_BYTES && `${await readHead(path, 1)}` !== '{') return undefined;
    const bytes = await readFile(path);
    if (digestOf(bytes) !== digest) {
      throw new GiltError('bad-store', `${path} does not match its digest`, {
        hint: 'Delete that file, and build the image again with: gilt image create RECIPE --force',
      });
    }
    const text = bytes.toString();
    try {
      return { text, data: Object(JSON.parse(text)) };
    } catch {
      return undefined;
    }
  }

  /** images.json exists before the first blob does, so blobs without it can only mean that it was lost. */
  async #createNamesFile(): Promise<void> {
    await this.#changeNames(() => {});
  }

  async #changeNames<T>(change: (names: Map<string, NameEntry>) => T): Promise<T> {
    using _store = await lockStore(this.#paths);
    const existing = await readNames(this.#paths);
    const blobs = this.#paths.dataFolder('blobs/sha256');
    if (!existing && (await readdir(blobs)).length > 0) {
      throw new GiltError('bad-store', `${namesFile(this.#paths)} is missing, but ${blobs} holds images`, {
        hint: 'Restore that file or set XDG_STATE_HOME as it was. To give those images up, delete that folder.',
      });
    }
    const names = existing ?? new Map<string, NameEntry>();
    const result = change(names);
    await writeNames(this.#paths, names);
    return result;
  }
}
