import { MiB } from '../../../host/units.js';
import { isZeros } from '../../../registry/transfer/sparse.js';
import type { BlockDevice } from './block-device.js';
import { Ext4, type Extent, type Group, type Inode, parseInode, ROOT_INODE } from './ext4.js';
import { entriesIn, withoutOldNames } from './folders.js';
import { replayJournal } from './journal.js';
import { partitionsOf } from './partitions.js';
import { overlap, piecesOf, type Range, runsOf } from './ranges.js';

const SWAP = { magic: 'SWAPSPACE2', headerBytes: 4096 };
/** Reading less than this costs less than a write that copies its cluster. */
const LOOK_FIRST_BYTES = 64 * 1024;

/** A new layer on its way into a golden. */
export interface Draft {
  /** The whole disk, with the layer on top. */
  disk: BlockDevice;
  /** The disk without it. */
  lower: BlockDevice;
  /** Where the layer has data. */
  changed: Range[];
  findChanged(): Promise<Range[]>;
}

/** Clears what was deleted or overwritten out of the layer. Returns the numbers of the changed partitions that it cannot read. */
export async function scrub(draft: Draft): Promise<number[]> {
  const left: number[] = [];
  for (const [index, partition] of (await partitionsOf(draft.disk)).entries()) {
    if (overlap(draft.changed, partition).length === 0) continue;
    const head = await draft.disk.read(partition.start, SWAP.headerBytes);
    if (isSwap(head)) await wipeChanged(draft, { start: partition.start + SWAP.headerBytes, end: partition.end });
    else if (!(await scrubExt4(draft, partition)) && !(await isUntouchedFat(draft, partition, head)))
      left.push(index + 1);
  }
  return left;
}

async function scrubExt4(draft: Draft, partition: Range): Promise<boolean> {
  let fs = await Ext4.open(draft.disk, partition);
  if (fs?.needsRecovery) {
    if (!(await replayJournal(fs))) return false;
    // The journal's blocks have gone to places that the layer had not touched.
    draft.changed = await draft.findChanged();
    fs = await Ext4.open(draft.disk, partition);
  }
  if (!fs) return false;
  // The journal holds old copies of folders and inodes.
  if (fs.journalInode) await wipeFrom(draft, await fs.extentsOf(await fs.inode(fs.journalInode)), fs.blockSize);
  for (const group of fs.groups) {
    await wipeFreeBlocks(draft, fs, group);
    await scrubInodes(draft, fs, group);
  }
  await wipeSwapFiles(draft, fs);
  return true;
}

async function wipeFreeBlocks(draft: Draft, fs: Ext4, { blocks, blockBitmap }: Group): Promise<void> {
  if (blockBitmap === undefined) return;
  const hasNewBitmap = overlap(draft.changed, { start: blockBitmap, end: blockBitmap + 1 }).length > 0;
  if (!hasNewBitmap && overlap(draft.changed, blocks).length === 0) return;
  const now = await draft.disk.read(blockBitmap, fs.blockSize);
  const where = (holds: (index: number) => boolean): Range[] =>
    runsOf((blocks.end - blocks.start) / fs.blockSize, holds).map(({ start, end }) => ({
      start: blocks.start + start * fs.blockSize,
      end: blocks.start + end * fs.blockSize,
    }));
  for (const range of where((index) => !isSet(now, index))) await wipeChanged(draft, range);
  if (!hasNewBitmap) return;
  // The lower layers keep a file that was deleted from them. A disk that is exported as one file must not.
  const before = await draft.lower.read(blockBitmap, fs.blockSize);
  for (const range of where((index) => isSet(before, index) && !isSet(now, index))) await wipe(draft, range);
}

async function scrubInodes(draft: Draft, fs: Ext4, { inodeBitmap, inodeTable, firstInode }: Group): Promise<void> {
  const { disk, changed } = draft;
  const parts = overlap(changed, { start: inodeTable, end: inodeTable + fs.inodesPerGroup * fs.inodeSize });
  if (inodeBitmap === undefined || parts.length === 0) return;
  const bitmap = await disk.read(inodeBitmap, fs.blockSize);
  for (const { start, end } of parts.flatMap((part) => [...piecesOf(part, MiB)])) {
    const table = await disk.read(start, end - start);
    const clean = Buffer.from(table);
    for (let at = 0; at < table.length; at += fs.inodeSize) {
      const index = (start + at - inodeTable) / fs.inodeSize;
      if (!isSet(bitmap, index)) clean.fill(0, at, at + fs.inodeSize);
      else await scrubFile(draft, fs, parseInode(firstInode + index, table.subarray(at, at + fs.inodeSize)));
    }
    if (!clean.equals(table)) await disk.write(start, clean);
  }
}

async function scrubFile(draft: Draft, fs: Ext4, inode: Inode): Promise<void> {
  if (inode.number < fs.firstUserInode && inode.number !== ROOT_INODE) return;
  for (const extent of await fs.extentsOf(inode)) {
    // A file that is deleted but still open keeps its blocks until the next mount.
    if (inode.links === 0 && inode.type === 'file') await wipe(draft, extent);
    else if (!extent.isWritten) await wipeChanged(draft, extent);
    else if (inode.isOpaque) continue;
    else if (inode.type === 'folder') await scrubFolder(draft, fs, inode, extent);
    else await wipeFrom(draft, [extent], inode.size);
  }
}

async function scrubFolder({ disk, changed }: Draft, fs: Ext4, folder: Inode, extent: Extent): Promise<void> {
  for (const block of piecesOf(extent, fs.blockSize)) {
    if (overlap(changed, block).length === 0) continue;
    const names = await disk.read(block.start, fs.blockSize);
    const clean = withoutOldNames(names, folder, extent.offset + block.start - extent.start, fs.checksumSeedOf(folder));
    if (!clean.equals(names)) await disk.write(block.start, clean);
  }
}

/** Systems keep theirs in the root folder. Swapping does not touch a file's inode. */
async function wipeSwapFiles(draft: Draft, fs: Ext4): Promise<void> {
  for (const extent of await fs.extentsOf(await fs.inode(ROOT_INODE))) {
    for (const { start } of piecesOf(extent, fs.blockSize)) {
      for (const entry of entriesIn(await fs.disk.read(start, fs.blockSize))) {
        const inode = entry.inode ? await fs.inode(entry.inode) : undefined;
        const extents = inode?.type === 'file' ? await fs.extentsOf(inode) : [];
        if (extents[0]?.offset === 0 && isSwap(await fs.disk.read(extents[0].start, SWAP.headerBytes)))
          await wipeFrom(draft, extents, SWAP.headerBytes);
      }
    }
  }
}

/** Clears a file from its byte `from` on. */
async function wipeFrom(draft: Draft, extents: Extent[], from: number): Promise<void> {
  for (const { start, end, offset } of extents)
    await wipeChanged(draft, { start: start + Math.max(0, from - offset), end });
}

async function wipeChanged(draft: Draft, range: Range): Promise<void> {
  for (const part of overlap(draft.changed, range)) await wipe(draft, part);
}

async function wipe({ disk }: Draft, range: Range): Promise<void> {
  const length = range.end - range.start;
  if (length > LOOK_FIRST_BYTES || !isZeros(await disk.read(range.start, length))) await disk.zero(range);
}

function isSet(bitmap: Buffer, index: number): boolean {
  return (((bitmap[index >> 3] ?? 0) >> (index & 7)) & 1) === 1;
}

function isSwap(head: Buffer): boolean {
  return head.toString('latin1', head.length - SWAP.magic.length) === SWAP.magic;
}

/** Mounting a boot partition changes its first sector, and nothing else. */
async function isUntouchedFat({ disk, lower, changed }: Draft, partition: Range, head: Buffer): Promise<boolean> {
  if (![54, 82].some((at) => head.toString('latin1', at, at + 3) === 'FAT')) return false;
  const reservedBytes = head.readUInt16LE(11) * head.readUInt16LE(14);
  for (const range of overlap(changed, { start: partition.start + reservedBytes, end: partition.end })) {
    for (const { start, end } of piecesOf(range, MiB))
      if (!(await disk.read(start, end - start)).equals(await lower.read(start, end - start))) return false;
  }
  return true;
}
