import { GiltError, hasCode } from '../host/errors.js';
import { HOST_ARCHITECTURE } from '../host/host.js';
import { lock } from '../host/locks.js';
import { type LockEntry, readLock, writeLockEntry } from '../recipes/lock.js';
import { canonicalJson, keyOf } from '../registry/digest.js';
import type { PlatformName } from '../registry/settings.js';
import type { Context } from './context.js';
import type { Source } from './sources.js';

/** Where a recipe's lock lives: in a file, or for a built-in recipe with the goldens that its name has stood for. */
export class RecipeLock {
  readonly file: string | undefined;
  readonly #context: Context;
  readonly #entries: Record<string, LockEntry>;

  private constructor(context: Context, file: string | undefined, entries: Record<string, LockEntry>) {
    this.#context = context;
    this.file = file;
    this.#entries = entries;
  }

  static async open(context: Context, file: string | undefined, name: string): Promise<RecipeLock> {
    if (file) return new RecipeLock(context, file, await readLock(file));
    const entry = (await context.store.names()).get(name);
    const digest = entry && [entry, ...entry.history].find(({ source }) => source)?.source;
    const source = digest && (await context.store.attachments<Source>(digest));
    return new RecipeLock(context, undefined, source ? { [lockKey(source.platform)]: source.lock } : {});
  }

  /** Without a platform, the entry that starts from `image`, whose platform it has. */
  entry(platform: PlatformName | undefined, image?: string): LockEntry | undefined {
    if (platform) return this.#entries[lockKey(platform)];
    const entries = Object.entries(this.#entries).filter(
      ([key, { base }]) => key.endsWith(`/${HOST_ARCHITECTURE}`) && (base.image ?? base.oci) === image,
    );
    // A container base can also carry a VM, which only --platform asks for, and which needs the packing tools.
    return (entries.find(([, { tools }]) => tools.length === 0) ?? entries[0])?.[1];
  }

  missing(platform: PlatformName | undefined): GiltError {
    const what = platform ? `no entry for ${lockKey(platform)}` : 'no entry for this base';
    const message = !this.file
      ? `A built-in recipe keeps its lock with its golden, and this store has ${what}`
      : Object.keys(this.#entries).length === 0
        ? `There is no lock file ${this.file}`
        : `${this.file} has ${what}`;
    return new GiltError('not-locked', message, {
      hint: 'Make one with: gilt recipe lock RECIPE, or name one with --lock FILE.',
    });
  }

  /** Returns false when the folder is read-only. */
  async save(platform: PlatformName, entry: LockEntry): Promise<boolean> {
    const { file } = this;
    if (!file || canonicalJson(this.entry(platform)) === canonicalJson(entry)) return true;
    using _lock = await lock(this.#context.host.paths.lock(`lock-${keyOf(file)}`), { what: file, timeoutMs: 60_000 });
    try {
      await writeLockEntry(file, lockKey(platform), entry);
      return true;
    } catch (error) {
      if (hasCode(error, 'EACCES', 'EROFS', 'EPERM')) return false;
      throw error;
    }
  }
}

export function lockKey(platform: PlatformName): string {
  return `${platform}/${HOST_ARCHITECTURE}`;
}
