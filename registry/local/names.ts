import { mkdir } from 'node:fs/promises';
import { join } from 'node:path';
import { damaged, readDocument, writeDocument } from '../../host/files.js';
import type { Paths } from '../../host/paths.js';
import type { GoldenPromise } from '../attachments.js';
import { type Digest, isDigest } from '../digest.js';
import type { PlatformName, Resources } from '../settings.js';

/** What a name points at. It repeats a few facts of the golden, so that a listing reads one file. */
export interface NameEntry {
  digest: Digest;
  platform: PlatformName;
  size: number;
  created_at: string;
  description: string;
  /** The blob that stands for the image: a VM's top disk, or a container's config. */
  main_file: Digest;
  resources: Resources;
  /** The name that this one was cloned from. */
  parent?: string;
  /** A hash of all that went into the build, to tell an unchanged recipe. */
  build_key?: string;
  promise?: GoldenPromise;
  /** The blob with the recipe, the lock and the rest of what a rebuild needs. */
  source?: Digest;
  /** The golden of the overlay that was committed. */
  committed_from?: Digest;
  /** The reference that it was pulled by, with its manifest's digest. */
  pulled_from?: string;
  /** What the name pointed at before, newest first. */
  history: Omit<NameEntry, 'history'>[];
}

interface NamesDocument {
  version: 1;
  images: Record<string, NameEntry>;
}

export function namesFile(paths: Paths): string {
  return join(paths.state, 'images.json');
}

/** Nothing when images.json does not exist, which is not the same as no names. */
export async function readNames(paths: Paths): Promise<Map<string, NameEntry> | undefined> {
  const document = await readDocument<NamesDocument>(namesFile(paths), 1);
  if (!document) return undefined;
  if (!document.images || typeof document.images !== 'object') throw damaged(namesFile(paths), 'it has no "images"');
  for (const [name, entry] of Object.entries(document.images)) {
    if (!isDigest(entry?.digest) || !Array.isArray(entry.history)) {
      throw damaged(namesFile(paths), `the entry "${name}" lacks its digest or history`);
    }
  }
  return new Map(Object.entries(document.images));
}

export async function writeNames(paths: Paths, names: Map<string, NameEntry>): Promise<void> {
  await mkdir(paths.state, { recursive: true });
  const document: NamesDocument = { version: 1, images: Object.fromEntries(names) };
  await writeDocument(namesFile(paths), document);
}

/** Gives `name` a new entry. The old one goes to the front of its history, which lists each golden once. */
export function repoint(names: Map<string, NameEntry>, name: string, next: Omit<NameEntry, 'history'>): NameEntry {
  const { history = [], ...current } = names.get(name) ?? (next as NameEntry);
  // The same golden may come back in a format that carries less of what is known about it.
  const known = [current, ...history].find(({ digest }) => digest === next.digest);
  const given = Object.fromEntries(Object.entries(next).filter(([, value]) => value !== undefined)) as typeof next;
  const entry = { ...known, ...given, history: [current, ...history].filter(({ digest }) => digest !== next.digest) };
  names.set(name, entry);
  return entry;
}
