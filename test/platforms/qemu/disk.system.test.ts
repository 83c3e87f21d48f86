import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { openHost } from '../../../host/host.js';
import { MiB } from '../../../host/units.js';
import { hashFile, hexOf } from '../../../registry/digest.js';
import { inspectDisk } from '../../../registry/formats/disks.js';
import { unpackDisk } from '../../../registry/formats/packed-disks.js';
import { scratch } from '../../support/files.js';
import { run } from '../../support/programs.js';
import { openStore, recipeFile, recorder } from '../../support/system.js';

const store = await openStore({ name: 'disks' });
const { images } = store.gilt;
const host = openHost({ ...process.env, ...store.env });

describe('a disk file', () => {
  async function inspect(script) {
    const raw = Buffer.alloc(MiB, 'x');
    raw.writeUInt16LE(0xaa55, 510);
    const folder = scratch({ raw, README: 'text' });
    await run(folder, script);
    return inspectDisk(await unpackDisk(join(folder, 'disk'), 'the disk', folder, host), 'the disk', host);
  }

  it.each([
    ['raw', 'cp raw disk'],
    ['raw', 'xz <raw >disk'],
    ['qcow2', 'qemu-img convert -c -O qcow2 raw a.qcow2; zip -q a.zip README a.qcow2; mv a.zip disk'],
    ['vmdk', 'qemu-img convert -O vmdk -o subformat=streamOptimized raw disk'],
    ['vhdx', 'qemu-img convert -O vhdx raw disk'],
  ])('is known as %s by its content: %s', async (format, script) => {
    expect(await inspect(script)).toEqual({ format, size: MiB });
  });

  it.each([
    ['qemu-img create -f qcow2 -b "$PWD/raw" -F raw disk', 'refers to another file'],
    ['qemu-img create -f qcow2 -o data_file="$PWD/data" disk 1M', 'refers to another file'],
    ['qemu-img create -f vmdk -o subformat=monolithicFlat disk 1M', 'refers to another file'],
    ['qemu-img create -f vmdk parent 1M; qemu-img create -f vmdk -b parent -F vmdk disk', 'refers to another file'],
    ['echo "<html>" >disk', 'is not a QCOW2, VMDK or VHDX disk'],
    ['cp raw a.img; cp raw b.img; zip -q a.zip a.img b.img; mv a.zip disk', 'it holds a.img, b.img'],
    ['zip -q a.zip raw; head -c 200 a.zip >disk', 'damaged zip'],
    ['xz <raw | head -c 100 >disk', 'xz failed'],
  ])('is refused after: %s', (script, message) => expect(inspect(script)).rejects.toThrow(message));
});

describe('a foreign disk', () => {
  it('is refused at once when its hash is wrong or it does not boot', async () => {
    const empty = Buffer.alloc(MiB);
    // A boot sector that hands straight back to the firmware: int 0x18.
    empty.set([0xcd, 0x18]);
    empty.writeUInt16LE(0xaa55, 510);
    const recipe = (more) => recipeFile(`from: { disk: empty.img${more} }`, { 'empty.img': empty });
    await expect(images.create(recipe(`, sha256: ${'a'.repeat(64)}`))).rejects.toMatchObject({ code: 'mismatch' });
    await expect(images.create(recipe(''), { platform: 'linux-docker' })).rejects.toThrow(
      'cannot be built from a disk',
    );
    // Packed, so this also shows that a build checks the file as it came, and then unpacks it.
    const folder = scratch({ empty });
    await run(folder, 'xz empty');
    const packed = join(folder, 'empty.xz');
    const unbootable = recipeFile(`from: { disk: ${packed}, sha256: ${hexOf((await hashFile(packed)).digest)} }`);
    await expect(images.create(unbootable, recorder())).rejects.toMatchObject({
      message: expect.stringContaining('The disk did not boot'),
      hint: expect.stringContaining('"hardware"'),
    });
  });
});
