import { readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { lendWarmState } from '../support/lending.js';
import { realRegistry } from '../support/registry.js';
import { HELLO, openLoneStore, openStore, sh } from '../support/system.js';
import { buildElsewhere, buildFirst, elsewhere } from './elsewhere.js';

it('gives a container the same digest on Podman elsewhere as on Docker here, also when partly cached', async () => {
  const first = await buildFirst(HELLO, { name: 'hello-linux-docker' });
  const store = await openLoneStore('elsewhere', { engine: 'podman' });
  const { digest } = first;
  expect(await buildElsewhere(store, HELLO, first, '--no-cache')).toMatchObject({
    digest,
    outcomes: new Set(['done']),
  });

  // Only the large layers stay, so some steps run again on cached ones.
  const steps = join(store.paths.cache, 'steps');
  const isSmall = (name) => /^\w{64}$/.test(name) && statSync(join(steps, name)).size < 2 ** 20;
  for (const name of readdirSync(steps).filter(isSmall)) rmSync(join(steps, name));
  writeFileSync(first.lock, readFileSync(first.lock, 'utf8').replaceAll('\n', '\r\n'));
  const outcomes = new Set(['done', 'cached']);
  expect(await buildElsewhere(store, HELLO, first, '--force')).toMatchObject({ digest, outcomes });
});

it('gives a teammate a VM that starts and resets, and that its recipe and lock make again elsewhere', async () => {
  const { host } = await realRegistry();
  const first = await buildFirst(HELLO, { name: 'hello-linux-qemu', platform: 'linux-qemu' });
  await (await openStore()).gilt.images.push('hello-linux-qemu', `${host}/vm`);
  const teammate = await openLoneStore('elsewhere', { engine: 'podman' });
  expect((await teammate.gilt.images.pull(`${host}/vm`)).digest).toBe(first.digest);
  expect(await elsewhere(teammate, first, ['image', 'verify', 'vm', '--rebuild'])).toMatchObject({
    ok: true,
    rebuild: { digest: first.digest, identical: true },
    outcomes: new Set(['done']),
  });

  await lendWarmState(teammate, first.digest);
  await using overlay = await teammate.gilt.overlays.start('vm');
  await sh(overlay, 'echo dirty >/srv/task/state');
  await overlay.reset();
  expect(await sh(overlay, 'cat /srv/task/state')).toBe('pristine');
});
