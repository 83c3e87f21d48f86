import { copyFileSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { openHost } from '../../../host/host.js';
import { Engine } from '../../../platforms/container/engine.js';
import { ensureImage } from '../../../platforms/container/images.js';
import { hexOf } from '../../../registry/digest.js';
import { askEngine } from '../../support/faults.js';
import { HELLO, openStore, recipeFile, sh } from '../../support/system.js';

const RECIPE = 'name: docked\nfrom: { dockerfile: . }\nsteps: [run: echo "$COLOUR" >/from-step]\n';

async function layersOfHello({ gilt, paths }) {
  await gilt.images.create(HELLO);
  return (await gilt.images.info('hello')).files.map((digest) => ({
    digest,
    path: join(paths.data, 'blobs/sha256', hexOf(digest)),
  }));
}

it("gives a Dockerfile's files, variables, user and ports to the recipe, and leaves no volume", async () => {
  const store = await openStore({ name: 'dockerfile-docker' });
  const { gilt, env } = store;
  const dockerfile = `\ufeffFROM scratch\r\nADD root.tar /\r\nCOPY files /srv/own\r\nENV COLOUR="deep blue"\r
RUN useradd --create-home --uid 1234 me && rm /usr/bin/tac\r\nUSER 1234\r\nEXPOSE 8080 53/udp\r\nVOLUME /srv\r\n`;
  const recipe = recipeFile(RECIPE, {
    Dockerfile: dockerfile,
    '.dockerignore': '**/*.key',
    'files/é': 'one',
    'files/a.key': '',
  });
  copyFileSync((await layersOfHello(store))[0].path, join(dirname(recipe), 'root.tar'));
  await gilt.images.create(recipe);
  expect(await gilt.images.info('docked')).toMatchObject({
    platform: 'linux-docker',
    promise: 'pinned-inputs',
    ports: [8080],
  });
  expect((await gilt.images.create(recipe)).log).toBeUndefined();

  writeFileSync(join(dirname(recipe), 'files/é'), 'two');
  await gilt.images.create(recipe);
  await using overlay = await gilt.overlays.start('docked');
  expect(await sh(overlay, `id -un; cat /from-step; command -v tac || ls /srv/own; cat /srv/own/é`)).toBe(
    'me\ndeep blue\né\ntwo',
  );
  await overlay.reset();
  const { Volumes } = await askEngine({ env }, (docker) => docker.listVolumes());
  expect(Volumes ?? []).toEqual([]);
  expect(await gilt.images.verify('docked', { rebuild: true })).toMatchObject({ ok: true });
});

describe.each(['podman', 'docker'])('a Dockerfile on %s', async (engine) => {
  const store = await openStore({ name: `dockerfile-${engine}`, engine });
  const { gilt, env } = store;

  it('has the image that it starts from locked, and its failure reported', async () => {
    const layers = await layersOfHello(store);
    const host = openHost({ ...process.env, ...env });
    const client = await Engine.find(host);
    const publish = async (count) => {
      const tag = await ensureImage(host, client, layers.slice(0, count));
      await client.request('tag', (docker) => docker.getImage(tag).tag({ repo: 'localhost/team-base', tag: '1' }));
    };
    await publish(1);
    const recipe = recipeFile(RECIPE, { Dockerfile: 'FROM localhost/team-base:1\n' });
    await gilt.images.create(recipe);
    expect(readFileSync(join(dirname(recipe), 'recipe.lock.json'), 'utf8')).toMatch(
      /"localhost\/team-base:1": "layers:\w{64}"/,
    );
    await publish(2);
    await expect(gilt.images.create(recipe, { locked: true, force: true })).rejects.toThrow(
      /lock lacks the base .*team-base/,
    );

    writeFileSync(join(dirname(recipe), 'Dockerfile'), 'FROM localhost/team-base:1\nRUN echo $((6 * 7)); exit 3\n');
    await expect(gilt.images.create(recipe)).rejects.toMatchObject({
      code: 'step-failed',
      message: expect.stringContaining('The Dockerfile failed'),
      output: expect.stringContaining('42'),
    });
  });
});
