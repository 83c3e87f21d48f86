import { type FileHandle, open, readFile } from 'node:fs/promises';
import { unless } from '../../../host/errors.js';
import { PAGE_BYTES, readWhole } from './pages.js';

// The top bits of a pagemap entry, in its upper half. See the kernel's admin-guide/mm/pagemap.
const [PRESENT, SWAPPED, FILE_PAGE] = [1 << 31, 1 << 30, 1 << 29];
const ENTRY_BYTES = 8;
const ENTRIES_PER_READ = 1 << 16;
const RAM_MAPPING = /^([0-9a-f]+)-([0-9a-f]+) rw-p 0+ \S+ \d+ +\/.*\/ram$/m;
const UNREADABLE = ['ENOENT', 'EACCES', 'EPERM'];

/** The memory of a QEMU that maps its RAM file privately. The kernel knows which pages no longer belong to that file. */
export class LiveMemory implements AsyncDisposable {
  readonly address: number;
  readonly pageCount: number;
  readonly #map: FileHandle;

  private constructor(address: number, pageCount: number, map: FileHandle) {
    [this.address, this.pageCount, this.#map] = [address, pageCount, map];
  }

  /** Nothing where the host does not show it, or has pages of another size than the guest's. */
  static async open(pid: number | undefined, bytes: number): Promise<LiveMemory | undefined> {
    const read = (name: string): Promise<Buffer | undefined> => unless(readFile(`/proc/${pid}/${name}`), ...UNREADABLE);
    const [start = 0, end = 0] =
      RAM_MAPPING.exec(`${await read('maps')}`)
        ?.slice(1)
        .map((hex) => Number(`0x${hex}`)) ?? [];
    if (end - start < bytes || pageSizeIn(await read('auxv')) !== PAGE_BYTES) return undefined;
    const map = await unless(open(`/proc/${pid}/pagemap`), ...UNREADABLE);
    return map && new LiveMemory(start, (end - start) / PAGE_BYTES, map);
  }

  /** The numbers of the pages that were written since the wake, in order. */
  async writtenPages(): Promise<Uint32Array> {
    const pages: number[] = [];
    const entries = new Int32Array(2 * ENTRIES_PER_READ);
    for (let first = 0; first < this.pageCount; first += ENTRIES_PER_READ) {
      const count = Math.min(ENTRIES_PER_READ, this.pageCount - first);
      const position = (this.address / PAGE_BYTES + first) * ENTRY_BYTES;
      readWhole(this.#map.fd, Buffer.from(entries.buffer, 0, count * ENTRY_BYTES), position);
      for (let index = 0; index < count; index++) {
        const flags = entries[2 * index + 1] as number;
        if (flags & (PRESENT | SWAPPED) && !(flags & FILE_PAGE)) pages.push(first + index);
      }
      await new Promise(setImmediate);
    }
    return Uint32Array.from(pages);
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.#map.close();
  }
}

function pageSizeIn(auxiliaryVector: Buffer = Buffer.alloc(0)): number | undefined {
  const AT_PAGESZ = 6;
  for (let at = 0; at < auxiliaryVector.length; at += 16)
    if (auxiliaryVector.readUInt32LE(at) === AT_PAGESZ) return auxiliaryVector.readUInt32LE(at + 8);
  return undefined;
}
