import { execa } from 'execa';
import { expect, it } from 'vitest';
import { packageFile } from '../../../host/package-files.js';
import { findQemu } from '../../../platforms/qemu/program.js';
import { contextOf, machineOf } from '../../support/faults.js';
import { lendHello } from '../../support/lending.js';
import { expectExactSnapshot } from '../../support/snapshots.js';
import { openStore, sh } from '../../support/system.js';

it("forks and saves on with a newer QEMU what the host's saved, and names the machine type that an older one lacks", async () => {
  const { stdout: folder } = await execa('sh', [packageFile('scripts/private-qemu.sh')]);
  const older = await openStore({ name: 'versions' });
  const newer = await openStore({ name: 'versions', env: { PATH: `${folder}:${process.env.PATH}` } });
  const [before, after] = await Promise.all([older, newer].map((store) => findQemu(contextOf(store).host)));
  expect([after.machineTypes, before.machineTypes]).toEqual([
    expect.arrayContaining([before.newestMachineType]),
    expect.not.arrayContaining([after.newestMachineType]),
  ]);
  await lendHello(older, 'vm', 'linux-qemu');
  const source = await older.gilt.overlays.start('vm');
  await sh(source, 'echo disk >/srv/task/state; echo memory >/dev/shm/note');
  await source.snapshot('old');

  const fork = await newer.gilt.overlays.fork('old');
  expect(await sh(fork, 'echo later >>/dev/shm/note; cat /srv/task/state')).toBe('disk');
  expect((await machineOf(newer, fork.id)).hardware.machine_type).toBe(before.newestMachineType);
  const { info, fork: second } = await expectExactSnapshot(newer, fork, 'new');
  expect([info.parent, await sh(second, 'cat /dev/shm/note')]).toEqual(['old', 'memory\nlater']);

  const { fork: third } = await expectExactSnapshot(newer, await newer.gilt.overlays.start('vm'), 'newest');
  expect(await sh(third, 'cat /srv/task/state')).toBe('pristine');
  await expect(older.gilt.overlays.fork('newest')).rejects.toThrow(`needs the machine type ${after.newestMachineType}`);
  await older.gilt.overlays.removeAll();
});
