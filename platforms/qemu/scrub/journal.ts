import { corrupt, crc32c, type Ext4 } from './ext4.js';

// The format is jbd2's, which is big-endian.

const MAGIC = 0xc03b3998;
const BLOCK = { descriptor: 1, commit: 2, revoke: 5 };
const FEATURES = { wide: 0x2, checksums2: 0x8, checksums3: 0x10, known: 0x1b };
const TAG = { escaped: 1, sameUuid: 2, last: 8 };

interface Logged {
  target: number;
  /** Its block in the journal. */
  index: number;
  isEscaped: boolean;
  sequence: number;
}

/** Does what the next mount would do first, so that the bitmaps are true and the journal holds nothing of use. Returns whether it could. */
export async function replayJournal(fs: Ext4): Promise<boolean> {
  const extents = await fs.extentsOf(await fs.inode(fs.journalInode as number));
  const placeOf = (index: number): number => {
    const at = index * fs.blockSize;
    const extent = extents.findLast(({ offset }) => offset <= at);
    if (extent && at - extent.offset < extent.end - extent.start) return extent.start + at - extent.offset;
    throw corrupt('its journal has a hole');
  };
  const read = (index: number): Promise<Buffer> => fs.disk.read(placeOf(index), fs.blockSize);
  const header = (await read(0)).subarray(0, 1024);
  const features = header.readUInt32BE(40);
  if (header.readUInt32BE() !== MAGIC || features & ~FEATURES.known) return false;

  const { committed, revoked, sequence } = await scan(header, read);
  for (const { target, index, isEscaped, sequence: own } of committed) {
    if ((revoked.get(target) ?? -1) >= own) continue;
    const block = await read(index);
    if (isEscaped) block.writeUInt32BE(MAGIC);
    await fs.disk.write(fs.locate(target).start, block);
  }
  header.writeUInt32BE((sequence + 1) >>> 0, 24);
  header.writeUInt32BE(0, 28);
  if (features & (FEATURES.checksums2 | FEATURES.checksums3))
    header.writeUInt32BE(crc32c(header.fill(0, 0xfc, 0x100)), 0xfc);
  await fs.disk.write(placeOf(0), header);
  await fs.markRecovered();
  return true;
}

/** The blocks of all whole transactions, and for each revoked block the last transaction that revoked it. */
async function scan(
  header: Buffer,
  read: (index: number) => Promise<Buffer>,
): Promise<{ committed: Logged[]; revoked: Map<number, number>; sequence: number }> {
  const [length, first, features] = [header.readUInt32BE(16), header.readUInt32BE(20), header.readUInt32BE(40)];
  let [sequence, position, steps] = [header.readUInt32BE(24), header.readUInt32BE(28), 0];
  const advance = (): number => {
    const index = position;
    position = position + 1 < length ? position + 1 : first;
    if (++steps > length) throw corrupt('its journal has no end');
    return index;
  };
  const [committed, revoked] = [[] as Logged[], new Map<number, number>()];
  let [logged, revoking] = [[] as Logged[], [] as number[]];
  while (position !== 0) {
    const block = await read(advance());
    if (block.readUInt32BE() !== MAGIC || block.readUInt32BE(8) !== sequence >>> 0) break;
    const type = block.readUInt32BE(4);
    if (type === BLOCK.descriptor)
      for (const tag of tagsIn(block, features)) logged.push({ ...tag, index: advance(), sequence });
    else if (type === BLOCK.revoke) revoking.push(...revokedIn(block, features));
    else if (type === BLOCK.commit) {
      for (const entry of logged) committed.push(entry);
      for (const target of revoking) revoked.set(target, sequence);
      [logged, revoking, sequence] = [[], [], sequence + 1];
    } else break;
  }
  return { committed, revoked, sequence };
}

function* tagsIn(block: Buffer, features: number): Iterable<Pick<Logged, 'target' | 'isEscaped'>> {
  const [isWide, isThird] = [features & FEATURES.wide, features & FEATURES.checksums3];
  const size = isThird ? 16 : 8 + (isWide ? 4 : 0) + (features & FEATURES.checksums2 ? 2 : 0);
  const end = block.length - (features & (FEATURES.checksums2 | FEATURES.checksums3) ? 4 : 0);
  for (let at = 12; at + size <= end; ) {
    const flags = block.readUInt16BE(at + 6);
    yield {
      target: block.readUInt32BE(at) + (isWide ? block.readUInt32BE(at + 8) * 2 ** 32 : 0),
      isEscaped: !!(flags & TAG.escaped),
    };
    if (flags & TAG.last) return;
    at += size + (flags & TAG.sameUuid ? 0 : 16);
  }
}

function* revokedIn(block: Buffer, features: number): Iterable<number> {
  const size = features & FEATURES.wide ? 8 : 4;
  for (let at = 16; at + size <= Math.min(block.readUInt32BE(12), block.length); at += size)
    yield size === 8 ? Number(block.readBigUInt64BE(at)) : block.readUInt32BE(at);
}
