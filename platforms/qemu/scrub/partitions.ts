import type { BlockDevice } from './block-device.js';
import type { Range } from './ranges.js';

const SECTOR = 512;
const [GPT_TYPE, EXTENDED_TYPES] = [0xee, [0x05, 0x0f, 0x85]];
const MAX_PARTITIONS = 256;

/** Where a disk's partitions lie. A disk with no table is one. */
export async function partitionsOf(disk: BlockDevice): Promise<Range[]> {
  const primaries = await tableAt(disk, 0);
  if (primaries.length === 0) return [{ start: 0, end: disk.size }];
  const found: Range[] = [];
  for (const primary of primaries) {
    if (primary.type === GPT_TYPE) found.push(...(await gptPartitions(disk)));
    else if (EXTENDED_TYPES.includes(primary.type)) found.push(...(await logicalPartitions(disk, primary.start)));
    else found.push(primary);
  }
  return found.filter(({ start, end }) => start < end && end <= disk.size);
}

/** The entries of a DOS table, which count from its own sector. */
async function tableAt(disk: BlockDevice, at: number): Promise<(Range & { type: number })[]> {
  const sector = await disk.read(at, SECTOR);
  if (sector.readUInt16LE(510) !== 0xaa55) return [];
  return [446, 462, 478, 494]
    .map((entry) => {
      const start = at + sector.readUInt32LE(entry + 8) * SECTOR;
      return { type: sector.readUInt8(entry + 4), start, end: start + sector.readUInt32LE(entry + 12) * SECTOR };
    })
    .filter(({ type }) => type !== 0);
}

async function logicalPartitions(disk: BlockDevice, extended: number): Promise<Range[]> {
  const found: Range[] = [];
  for (let at = extended; found.length < MAX_PARTITIONS; ) {
    const [partition, next] = await tableAt(disk, at);
    if (partition) found.push(partition);
    if (!next) break;
    // This one entry counts from the extended partition.
    at = extended + next.start - at;
  }
  return found;
}

async function gptPartitions(disk: BlockDevice): Promise<Range[]> {
  const header = await disk.read(SECTOR, SECTOR);
  const [count, size] = [Math.min(header.readUInt32LE(80), MAX_PARTITIONS), header.readUInt32LE(84)];
  if (header.toString('latin1', 0, 8) !== 'EFI PART' || size < 128 || size > 4096) return [];
  const entries = await disk.read(header.readUInt32LE(72) * SECTOR, count * size);
  return Array.from({ length: count }, (_, index) => ({
    start: entries.readUIntLE(index * size + 32, 6) * SECTOR,
    end: (entries.readUIntLE(index * size + 40, 6) + 1) * SECTOR,
  })).filter(({ start }) => start > 0);
}
