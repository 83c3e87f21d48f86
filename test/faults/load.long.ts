import { chmodSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, it } from 'vitest';
import { askEngine, expectAllSound } from '../support/faults.js';
import { scratch } from '../support/files.js';
import { lendHello } from '../support/lending.js';
import { jsonOf, openLoneStore, recipeFile, sh } from '../support/system.js';

const store = await openLoneStore('load');
beforeAll(() => lendHello(store, 'box'));

it('loses no name and no blob to 20 processes that create, clone, delete and prune at once', async () => {
  const workers = Array.from({ length: 20 }, (_, index) => index);
  const work = async (index) => {
    // Workers share layers, so that what one deletes another may need.
    const step = `write: {path: /srv/mark, content: mark ${index % 7}}`;
    const commands = [
      ['image', 'create', recipeFile(`name: made-${index}\nfrom: {image: box}\nsteps: [${step}]`), '--no-warm'],
      ['image', 'clone', `made-${index}`, `kept-${index}`],
      ['image', 'delete', `made-${index}`, '--force'],
    ];
    commands.splice(index % 4, 0, ['prune', '--older-than', '0', '--cache-size', '0']);
    for (const args of commands) await jsonOf(store, args);
  };
  const results = await Promise.allSettled(workers.map(work));
  expect(results.filter(({ status }) => status === 'rejected')).toEqual([]);
  expect(Object.keys(await store.gilt.images.list())).toEqual([
    'box',
    ...workers.map((index) => `kept-${index}`).sort(),
  ]);
  await expectAllSound(store);
  await using overlay = await store.gilt.overlays.start('kept-19');
  expect(await sh(overlay, 'cat /srv/mark')).toBe('mark 5');
});

it('runs a step once for two builds of one recipe', async () => {
  const step = 'sleep 3; echo step-has-$((1 + 1))-run; head -c 16 /dev/urandom >/srv/noise';
  const recipe = recipeFile(`name: twice\nfrom: {image: box}\nsteps:\n- run: ${step}\n  name: Make noise`);
  const builds = await Promise.all([1, 2].map(() => store.cli(['image', 'create', recipe])));
  expect(builds.map(({ exitCode }) => exitCode)).toEqual([0, 0]);
  expect(builds[0].stdout).toBe(builds[1].stdout);
  expect(builds.filter(({ stderr }) => stderr.includes('step-has-2-run'))).toHaveLength(1);
});

it('starts one Podman at a time, since the first two after a boot can collide', async () => {
  const script =
    '#!/bin/sh -e\nmkdir "$0.busy"; sleep 2; rmdir "$0.busy"\nPATH=$(echo "$PATH" | cut -d: -f2-) exec podman "$@"';
  const bin = scratch({ podman: script });
  chmodSync(join(bin, 'podman'), 0o755);
  const env = { PATH: `${bin}:${process.env.PATH}` };
  const stores = await Promise.all(
    ['first', 'second'].map((name) => openLoneStore(`${name} podman`, { engine: 'podman', env })),
  );
  const lists = await Promise.all(stores.map((each) => askEngine(each, (docker) => docker.listContainers())));
  expect(lists).toEqual([[], []]);
});

it('gives each of 50 overlays that start at once a port of its own', async () => {
  const args = ['overlay', 'start', 'box', '--count', '10', '--port', '80', '--network', 'none', '--serve'];
  const started = (await Promise.all([1, 2, 3, 4, 5].map(() => jsonOf(store, args)))).flat();
  expect(new Set(started.map(({ ports }) => ports[80])).size).toBe(50);
  for (const { id, api_url } of started) expect(await (await fetch(`${api_url}/status`)).json()).toMatchObject({ id });
  await store.gilt.overlays.removeAll();
});
