import { cpSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { packageFile } from '../../host/package-files.js';
import { scratch } from '../support/files.js';
import { openStore } from '../support/system.js';
import { approve } from './support.js';

const { gilt } = await openStore();
const failures = async (files, options) =>
  (await gilt.tasks.verify(files, { network: 'none', ...options })).filter(({ ok }) => !ok);

it('verifies the example tasks', async () => {
  // A build writes its lock beside the recipe.
  const folder = scratch();
  cpSync(packageFile('examples/tasks'), folder, { recursive: true });
  await gilt.images.create(join(folder, 'image/office.yaml'), { network: 'none' });
  const files = readdirSync(folder).filter((name) => name.endsWith('.yaml'));
  expect(files).toHaveLength(10);
  expect(await failures(files.map((name) => join(folder, name)))).toEqual([]);
});

it('verifies the smallest useful task on the VM desktop', async () => {
  expect(await failures([approve()], { image: 'linux-qemu' })).toEqual([]);
});

it('waits in an emulated VM for a program that works for longer than a step may before it draws', async () => {
  await gilt.images.create('linux-qemu');
  await using overlay = await gilt.overlays.start('linux-qemu', { network: 'none' });
  // With KVM the usual limit holds, so the program must be quicker there.
  const seconds = (await gilt.doctor()).some(({ detail }) => detail.includes('with TCG')) ? 45 : 5;
  const run = `timeout ${seconds} sh -c 'while :; do :; done'; exec mousepad`;
  const task = { image: 'linux-qemu', instruction: 'Wait.', open: [{ run }] };
  await overlay.setup(join(scratch({ 'slow.yaml': JSON.stringify(task) }), 'slow.yaml'));
  expect(await overlay.desktop.windows()).toContainEqual(
    expect.objectContaining({ title: expect.stringContaining('Mousepad') }),
  );
});
