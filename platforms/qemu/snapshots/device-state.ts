import { createReadStream, createWriteStream } from 'node:fs';
import { open, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { createGzip } from 'node:zlib';
import { allOrFirstFailure } from '../../../host/parallel.js';
import { isZeros } from '../../../registry/transfer/sparse.js';
import type { Qmp } from '../qmp.js';
import { DELTA_FILES } from './chain.js';
import { PAGE_BYTES, sliceBuffer } from './pages.js';

// A migration leaves out only shared memory, so the devices are saved by the command that Xen uses. That leaves out
// all memory, also the video card's and the BIOS, without which a fork could not reboot. Those are read by their
// addresses, and joined with the devices into the stream that a migration would have made.

/** One of QEMU's RAM blocks beside the main memory. */
export interface Block {
  name: string;
  address: number;
  size: number;
}

const BLOCK_LINE = /^ *(\S+) +\d+ \w+ +0x\w+ (0x\w+)/gm;
const VIEW_LINE = /^ +(\w+)-(\w+) \(prio -?\d+, (?:ram|ramd|rom)\): (\S+)(?: [A-Z]+)?\r?$/gm;
const ESSENTIAL = /(vga\.vram|pc\.bios)$/;
const DEVICES_FILE = 'devices.part';

// From QEMU's migration/savevm.h and ram.c.
const HEADER = Buffer.from('QEVM\0\0\0\x03');
const SECTION = { start: 1, subsection: 5, description: 6, configuration: 7, footer: 0x7e };
const PAGE = { zero: 2, data: 8, last: 0x10, sameBlock: 0x20 };
const RAM_SECTION = { id: 0xffff, version: 4 };

/** Nothing if the guest has a part of its video memory out of view, as it may while it boots. */
export async function findBlocks(qmp: Qmp): Promise<Block[] | undefined> {
  const [list, views] = await Promise.all([qmp.ask('info ramblock'), qmp.ask('info mtree -f')]);
  const view = views.split('FlatView #').find((each) => each.includes('AS "memory"')) ?? '';
  const regions = [...view.matchAll(VIEW_LINE)].map(([, first, last, name]) => {
    return { name, address: Number(`0x${first}`), size: Number(`0x${last}`) + 1 - Number(`0x${first}`) };
  });
  const blocks: Block[] = [];
  for (const [, name = '', size] of list.matchAll(BLOCK_LINE)) {
    const region = regions.find((each) => each.name === name.split('/').at(-1) && each.size === Number(size));
    if (region && name !== 'ram') blocks.push({ ...region, name });
    else if (ESSENTIAL.test(name)) return undefined;
  }
  return blocks.length > 0 ? blocks : undefined;
}

/** Call while the guest is stopped. */
export function dumpDevices(qmp: Qmp, blocks: Block[], folder: string): Promise<void> {
  return allOrFirstFailure([
    ...blocks.map(({ address, size }, index) =>
      qmp.execute('pmemsave', { val: address, size, filename: blockFile(folder, index) }),
    ),
    qmp.execute('xen-save-devices-state', { filename: join(folder, DEVICES_FILE), live: false }),
  ]);
}

/** Joins what `dumpDevices` wrote into what `restoreDevices` reads, compressed. */
export async function packDevices(blocks: Block[], folder: string, machineType: string): Promise<void> {
  async function* stream(): AsyncIterable<Buffer> {
    yield Buffer.concat([
      ...[HEADER, byte(SECTION.configuration), word(machineType.length), Buffer.from(machineType)],
      ...[byte(SECTION.subsection), label('configuration/capabilities'), word(1), word(1), label('x-ignore-shared')],
      ...[byte(SECTION.start), word(RAM_SECTION.id), label('ram'), word(0), word(RAM_SECTION.version)],
    ]);
    for (const [index, { name }] of blocks.entries()) yield* pagesOf(name, blockFile(folder, index));
    yield Buffer.concat([word(0), word(PAGE.last), byte(SECTION.footer), word(RAM_SECTION.id)]);
    yield* createReadStream(join(folder, DEVICES_FILE), { start: HEADER.length, highWaterMark: 1 << 20 });
    // QEMU logs an error if there is none, and does not read it.
    yield Buffer.concat([byte(SECTION.description), word(2), Buffer.from('{}')]);
  }
  const file = createWriteStream(join(folder, DELTA_FILES.devices), { mode: 0o400 });
  await pipeline(stream, createGzip({ level: 1, chunkSize: 1 << 20 }), file);
  for (const part of [join(folder, DEVICES_FILE), ...blocks.map((_, index) => blockFile(folder, index))])
    await rm(part);
}

async function* pagesOf(name: string, file: string): AsyncIterable<Buffer> {
  await using block = await open(file);
  const slice = sliceBuffer();
  for (let start = 0; ; start += slice.length) {
    const { bytesRead } = await block.read(slice.fill(0), 0, slice.length, start);
    if (bytesRead === 0) return;
    const pieces: Buffer[] = [];
    for (let at = start; at < start + bytesRead; at += PAGE_BYTES) {
      const page = slice.subarray(at - start, at - start + PAGE_BYTES);
      const isZero = isZeros(page);
      pieces.push(word(0), word(at + (isZero ? PAGE.zero : PAGE.data) + (at > 0 ? PAGE.sameBlock : 0)));
      pieces.push(...(at > 0 ? [] : [label(name)]), isZero ? byte(0) : page);
    }
    yield Buffer.concat(pieces);
  }
}

function blockFile(folder: string, index: number): string {
  return join(folder, `block-${index}.part`);
}

function byte(value: number): Buffer {
  return Buffer.of(value);
}

function word(value: number): Buffer {
  return Buffer.of(value >>> 24, value >>> 16, value >>> 8, value);
}

function label(text: string): Buffer {
  return Buffer.concat([byte(text.length), Buffer.from(text)]);
}
