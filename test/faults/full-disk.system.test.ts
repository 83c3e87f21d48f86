import { mkdirSync, rmSync, statfsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { execa } from 'execa';
import { afterAll, afterEach, beforeAll, expect, inject, it, vi } from 'vitest';
import { spendReserve } from '../../host/reserve.js';
import { MiB } from '../../host/units.js';
import { asRoot } from '../../scripts/private-docker.js';
import { deleteStore, storeEnv } from '../../scripts/scratch-stores.js';
import { contextOf, expectAllSound, expectClearFailure, unfinishedFiles } from '../support/faults.js';
import { lendHello } from '../support/lending.js';
import { addDisks, emptyStore, realRegistry } from '../support/registry.js';
import { jsonOf, openStore, recipeFile, sh } from '../support/system.js';

const FULL = /disk is full.*gilt prune/s;
const folder = join(inject('root'), 'small disk', 'store');
const [disk, filler] = [dirname(folder), join(dirname(folder), 'filler')];
const store = await openStore({ engine: 'podman', env: storeEnv(folder) });
const { gilt, cli } = store;

beforeAll(async () => {
  mkdirSync(disk);
  await execa(...asRoot('mount', '-t', 'tmpfs', '-o', 'size=1600m', 'tmpfs', disk));
  await lendHello(store, 'box');
  await (await gilt.overlays.start('box')).remove();
});

afterEach(async () => {
  rmSync(filler, { force: true });
  await gilt.prune();
  await expectAllSound(store);
  expect(unfinishedFiles(store)).toEqual([]);
});

afterAll(() => deleteStore(folder).finally(() => execa(...asRoot('umount', '--lazy', disk))));

/** It tries again when a running container's write takes some of the room first. */
function leave(bytes) {
  const fill = async () => {
    rmSync(filler, { force: true });
    const { bavail, bsize } = statfsSync(disk);
    await execa('fallocate', ['--length', `${bavail * bsize - bytes}`, filler]);
  };
  return vi.waitFor(fill, { timeout: 60_000 });
}

it('fails a build with the cause, and builds it once there is room', async () => {
  const recipe = recipeFile('name: large\nfrom: {image: box}\nsteps: [run: head -c 40M /dev/urandom >/srv/noise]');
  // Too little for the step itself, and then for its layer.
  for (const room of [20, 60]) {
    await leave(room * MiB);
    expectClearFailure(await cli(['image', 'create', recipe]), FULL);
    expect(await gilt.images.list()).not.toHaveProperty('large');
  }
  rmSync(filler);
  await jsonOf(store, ['image', 'create', recipe]);
  await gilt.images.delete('large');
});

it('fails a pull with the cause, and pulls it once there is room', async () => {
  const [teammate, { host }] = [emptyStore(), await realRegistry()];
  await addDisks(teammate, 'disk', 30 * MiB);
  await teammate.images.push('disk', `${host}/pulled`);
  await leave(10 * MiB);
  expectClearFailure(await cli(['image', 'pull', `${host}/pulled`]), FULL);
  expect(await gilt.images.list()).not.toHaveProperty('pulled');
  rmSync(filler);
  await jsonOf(store, ['image', 'pull', `${host}/pulled`]);
});

it('deletes, removes and prunes with not one byte free', async () => {
  const add = (name) => addDisks({ context: contextOf(store) }, name, 5 * MiB);
  for (const name of ['doomed', 'moved', 'moved']) await add(name);
  const { id } = await gilt.overlays.start('box');
  // A training loop that keeps trying must not use up what these need.
  for (let attempt = 0; attempt < 5; attempt++) {
    await leave(0);
    await spendReserve(store.paths, { sparingly: true });
  }
  for (const args of [
    ['image', 'delete', 'doomed', '--force'],
    ['overlay', 'remove', id],
    ['prune', '--older-than', '0'],
  ]) {
    await leave(0);
    await jsonOf(store, args);
  }
  expect(await gilt.images.list()).not.toHaveProperty('doomed');
  expect([await gilt.overlays.list(), (await gilt.images.history('moved')).length]).toEqual([[], 1]);
});

it.each([
  ['box', 'linux-docker'],
  ['vm', 'linux-qemu'],
])('tells a task in a %s that filled the disk, and resets it', async (image, platform) => {
  await lendHello(store, image, platform);
  await using overlay = await gilt.overlays.start(image);
  await leave(30 * MiB);
  const fill = ['dd', 'if=/dev/urandom', 'of=/srv/noise', 'bs=1M', 'count=60', 'conv=fsync'];
  expectClearFailure(await cli(['overlay', 'exec', overlay.id, '--', ...fill], { timeout: 180_000 }), FULL);
  await jsonOf(store, ['overlay', 'reset', overlay.id]);
  expect(await sh(overlay, 'test ! -e /srv/noise && cat /srv/task/state')).toBe('pristine');
});
