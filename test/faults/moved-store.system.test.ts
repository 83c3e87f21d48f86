import { renameSync } from 'node:fs';
import { dirname } from 'node:path';
import { expect, it } from 'vitest';
import { stopServices } from '../../scripts/scratch-stores.js';
import { lendHello } from '../support/lending.js';
import { run } from '../support/programs.js';
import { openStore, recorder, sh } from '../support/system.js';

const STATE = 'cat /srv/task/state /dev/shm/note';
const WORK = 'echo disk >/srv/task/state; echo memory >/dev/shm/note';
const folderOf = ({ env }) => dirname(env.XDG_DATA_HOME);
const openNamed = (name) => openStore({ name, engine: 'podman' });

it('works whole after a chmod, a copy and a move, and a copy cannot end the machines of the original', async () => {
  const [first, copy, moved] = await Promise.all(['first', 'copied', 'moved'].map(openNamed));
  await lendHello(first, 'vm', 'linux-qemu');
  await lendHello(first, 'box');
  await (await first.gilt.overlays.start('box')).remove();
  await run(folderOf(first), 'chmod -R go-rwx . 2>/dev/null || true');
  for (const name of ['vm', 'box']) await sh(await first.gilt.overlays.start(name, { name }), WORK);
  expect(await sh(await first.gilt.overlays.get('box'), 'cat /etc/greeting', { user: 'nobody' })).toBe('hello');
  await (await first.gilt.overlays.get('vm')).snapshot('saved');

  // Podman's images are only a cache, and are not the user's to read.
  await run(
    folderOf(first),
    'mkdir -p "$1/data/gilt"; cp -a state "$1"; cd data/gilt; cp -al blobs warm "$1/data/gilt"; cp -r overlays store.json "$1/data/gilt"',
    folderOf(copy),
  );
  expect((await copy.gilt.overlays.list()).map(({ status }) => status)).toEqual(['failed', 'failed']);
  await copy.gilt.overlays.removeAll();
  expect(await sh(await copy.gilt.overlays.fork('saved'), STATE)).toBe('disk\nmemory');

  renameSync(folderOf(first), folderOf(moved));
  const seen = recorder();
  await (await moved.gilt.overlays.get('box')).commit('rescued');
  for (const name of ['vm', 'box']) {
    const overlay = await moved.gilt.overlays.get(name);
    // That commit has started the container again.
    expect(await sh(overlay, `${STATE} || true`)).toBe(name === 'vm' ? 'disk\nmemory' : 'disk');
    await overlay.reset(seen);
    expect(await sh(overlay, 'cat /srv/task/state')).toBe('pristine');
  }
  expect([await sh(await moved.gilt.overlays.fork('saved'), STATE), seen.steps]).toEqual(['disk\nmemory', []]);
  await moved.gilt.overlays.removeAll();
  await stopServices(first.env);
});
