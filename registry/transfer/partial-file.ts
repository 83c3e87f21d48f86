import { existsSync } from 'node:fs';
import { appendFile, constants, type FileHandle, open, readFile, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { ifExists } from '../../host/files.js';
import { lock } from '../../host/locks.js';
import type { Paths } from '../../host/paths.js';

/** A file that is being pulled, with a list of the pieces that it has. Both outlive this process. */
export class PartialFile implements AsyncDisposable {
  readonly path: string;
  readonly handle: FileHandle;
  /** An earlier try may have left wrong bytes where a piece is not listed. */
  readonly isResumed: boolean;
  readonly #done: Set<string>;
  readonly #lock: Disposable;

  private constructor(path: string, handle: FileHandle, list: string | undefined, held: Disposable) {
    this.path = path;
    this.handle = handle;
    this.isResumed = list !== undefined;
    this.#done = new Set(list?.split('\n'));
    this.#lock = held;
  }

  static async open(paths: Paths, key: string, signal?: AbortSignal): Promise<PartialFile> {
    const held = await lock(paths.lock(`pull-${key}`), {
      what: 'another process to pull the same file',
      timeoutMs: 86_400_000,
      signal,
    });
    try {
      const path = join(paths.dataFolder('partial'), key);
      const list = existsSync(path) ? await ifExists(readFile(`${path}.pieces`, 'utf8')) : undefined;
      if (list === undefined) for (const file of [`${path}.pieces`, path]) await rm(file, { force: true });
      await appendFile(`${path}.pieces`, '');
      return new PartialFile(path, await open(path, constants.O_RDWR | constants.O_CREAT), list, held);
    } catch (error) {
      held[Symbol.dispose]();
      throw error;
    }
  }

  has(piece: string): boolean {
    return this.#done.has(piece);
  }

  /** The whole file is hashed in the end, so a list that a power cut left ahead of the data does no harm. */
  async add(piece: string): Promise<void> {
    await appendFile(`${this.path}.pieces`, `${piece}\n`);
  }

  async discard(): Promise<void> {
    for (const file of [`${this.path}.pieces`, this.path]) await rm(file, { force: true });
  }

  async [Symbol.asyncDispose](): Promise<void> {
    using _lock = this.#lock;
    await this.handle.close();
  }
}
