import { closeSync, openSync, writeFileSync, writeSync } from 'node:fs';
import { chmod, readFile, stat, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { allOrFirstFailure, mapParallel } from '../../../host/parallel.js';
import { runProgram } from '../../../host/programs.js';
import { WARM_FILES } from '../warm-files.js';
import { DELTA_FILES } from './chain.js';
import { plainPages, type Scratch } from './packing.js';
import type { PageReader } from './page-reader.js';
import { bytesOf, neighbours, PAGE_BYTES, readWhole, runsIn, sliceBuffer, slicesOf } from './pages.js';

const CP = { name: 'cp', purpose: "copy a machine's memory", apt: 'coreutils' };

/** The memory that a chain of snapshots stands for: a whole RAM file, and over it each delta's pages. */
export class SavedMemory implements Disposable {
  readonly #files: string[];
  /** For each page, the newest file that has it, and where. */
  readonly #fileOf: Uint32Array;
  readonly #slotOf: Uint32Array;
  readonly #opened: number[] = [];

  private constructor(files: string[], pageCount: number, indexes: Buffer[]) {
    this.#files = files;
    this.#fileOf = new Uint32Array(pageCount);
    this.#slotOf = new Uint32Array(pageCount);
    for (const [depth, index] of indexes.entries()) {
      for (let slot = 0; slot < index.length / 4; slot++) {
        const page = index.readUInt32LE(4 * slot);
        this.#fileOf[page] = depth + 1;
        this.#slotOf[page] = slot;
      }
    }
  }

  /** `folders` start with the whole state. */
  static async open([root = '', ...deltas]: string[], scratch: Scratch): Promise<SavedMemory> {
    const ram = join(root, WARM_FILES.ram);
    const layers = await mapParallel(deltas, 8, async (folder) => {
      const index = await readFile(join(folder, DELTA_FILES.index));
      return { index, file: await plainPages(folder, (index.length / 4) * PAGE_BYTES, scratch) };
    });
    const [files, indexes] = [layers.map(({ file }) => file), layers.map(({ index }) => index)];
    return new SavedMemory([ram, ...files], (await stat(ram)).size / PAGE_BYTES, indexes);
  }

  /** Writes the memory of those folders as one RAM file. */
  static async rebuild(folders: string[], file: string, scratch: Scratch): Promise<void> {
    const [{ host, signal }, ram] = [scratch, join(folders[0] as string, WARM_FILES.ram)];
    const opening = SavedMemory.open(folders, scratch);
    // Unlike Node's copy, this keeps the holes.
    await allOrFirstFailure([opening, runProgram(CP, ['--', ram, file], { env: host.env, signal })]);
    await chmod(file, 0o600);
    using memory = await opening;
    await memory.#writeChanged(file, signal);
  }

  read(pages: Uint32Array, into: Buffer): void {
    const fileAt = (index: number): number => this.#fileOf[pages[index] as number] as number;
    const slotAt = (index: number): number =>
      (fileAt(index) ? this.#slotOf[pages[index] as number] : pages[index]) as number;
    const follows = (index: number): boolean =>
      fileAt(index) === fileAt(index - 1) && slotAt(index) === slotAt(index - 1) + 1;
    for (const run of runsIn(pages.length, follows)) {
      const file = fileAt(run.index);
      this.#opened[file] ??= openSync(this.#files[file] as string, 'r');
      readWhole(this.#opened[file], bytesOf(into, run), slotAt(run.index) * PAGE_BYTES);
    }
  }

  async #writeChanged(file: string, signal?: AbortSignal): Promise<void> {
    const changed: number[] = [];
    for (let page = 0; page < this.#fileOf.length; page++) if (this.#fileOf[page]) changed.push(page);
    const [fd, buffer] = [openSync(file, 'r+'), sliceBuffer()];
    try {
      for await (const pages of slicesOf(Uint32Array.from(changed))) {
        signal?.throwIfAborted();
        this.read(pages, buffer);
        for (const run of neighbours(pages))
          writeWhole(fd, bytesOf(buffer, run), (pages[run.index] as number) * PAGE_BYTES);
      }
    } finally {
      closeSync(fd);
    }
  }

  [Symbol.dispose](): void {
    for (const fd of Object.values(this.#opened)) closeSync(fd);
  }
}

/** Writes the pages that differ from a parent's, and their numbers. */
export class DeltaWriter implements Disposable {
  readonly #folder: string;
  readonly #parent: SavedMemory;
  readonly #fd: number;
  readonly #numbers: number[] = [];

  constructor(folder: string, parent: SavedMemory) {
    this.#folder = folder;
    this.#parent = parent;
    this.#fd = openSync(join(folder, DELTA_FILES.pages), 'wx', 0o400);
  }

  /** `pages` are the ones that `reader` holds. */
  async add(pages: Uint32Array, reader: PageReader): Promise<void> {
    const [buffer, content] = [sliceBuffer(), sliceBuffer()];
    let done = 0;
    for await (const slice of slicesOf(pages)) {
      this.#parent.read(slice, buffer);
      reader.read(done, bytesOf(content, { index: 0, count: slice.length }));
      done += slice.length;
      let kept = 0;
      for (const [index, page] of slice.entries()) {
        const now = bytesOf(content, { index, count: 1 });
        if (now.equals(bytesOf(buffer, { index, count: 1 }))) continue;
        // It goes over a page of the parent that has been compared already.
        now.copy(buffer, kept++ * PAGE_BYTES);
        this.#numbers.push(page);
      }
      writeFileSync(this.#fd, bytesOf(buffer, { index: 0, count: kept }));
    }
  }

  async finish(): Promise<void> {
    await writeFile(join(this.#folder, DELTA_FILES.index), Uint32Array.from(this.#numbers), { mode: 0o400 });
  }

  [Symbol.dispose](): void {
    closeSync(this.#fd);
  }
}

function writeWhole(fd: number, bytes: Buffer, position: number): void {
  for (let done = 0; done < bytes.length; ) done += writeSync(fd, bytes, done, bytes.length - done, position + done);
}
