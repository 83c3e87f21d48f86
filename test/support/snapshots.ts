import { copyFileSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import { expect } from 'vitest';
import { MiB } from '../../host/units.js';
import { findGolden } from '../../overlays/goldens.js';
import { layerOver } from '../../platforms/qemu/disks.js';
import { Vm } from '../../platforms/qemu/vm.js';
import { contextOf, machineOf } from './faults.js';
import { scratch } from './files.js';

export async function vmOf(store, { id }) {
  return Vm.find(contextOf(store).host, (await machineOf(store, id)).folder);
}

/** Stops the guest, and leaves it so. Returns what QEMU reads from its video card. */
export async function stopAndReadVideo(vm) {
  using qmp = await vm.qmp();
  await qmp.execute('stop');
  const [{ devices }] = await qmp.execute('query-pci');
  const { address } = devices.find(({ class_info }) => class_info.class === 0x300).regions[0];
  const filename = join(scratch(), 'video');
  await qmp.execute('pmemsave', { val: address, size: 4 * MiB - 256, filename });
  return readFileSync(filename);
}

/** Takes a snapshot in the same pause as QEMU's own dump, and holds a fork's files against that. Returns both. */
export async function expectExactSnapshot(store, overlay, name) {
  const [context, folder, vm] = [contextOf(store), scratch(), await vmOf(store, overlay)];
  const golden = await findGolden(context, (await overlay.info()).digest);
  const [dump, task] = [join(folder, 'dump'), join(folder, 'task')];
  {
    using qmp = await vm.qmp();
    await qmp.execute('stop');
    await qmp.execute('pmemsave', { val: 0, size: golden.settings.resources.memory, filename: dump });
    copyFileSync(join((await machineOf(store, overlay.id)).folder, 'disk.qcow2'), task);
  }
  const info = await overlay.snapshot(name);
  const fork = await store.gilt.overlays.fork(name);
  const { warmDisk } = await vmOf(store, fork);
  // The guest's addresses from 640 to 768 KiB are the video card's.
  for (const part of ['--bytes=640K', '--ignore-initial=768K'])
    await execa('cmp', [part, dump, join(warmDisk, '../ram')]);

  const lower = context.store.filesOf(golden).map(({ path }) => path);
  const open = (...upper) =>
    layerOver([...lower, ...upper], golden.settings.resources.disk, { host: context.host, folder });
  const { stdout } = await execa('qemu-img', ['compare', '-U', await open(vm.warmDisk, task), await open(warmDisk)]);
  expect(stdout).toBe('Images are identical.');
  return { info, fork };
}
