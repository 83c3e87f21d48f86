import { readFileSync } from 'node:fs';
import { expect, it } from 'vitest';
import { lendHello } from '../../support/lending.js';
import { openStore, sh } from '../../support/system.js';

it('commits a VM that has crashed with what it had written, and without its machine id or deleted data', async () => {
  const store = await openStore({ name: 'crashed commit' });
  await lendHello(store, 'vm', 'linux-qemu');
  await using overlay = await store.gilt.overlays.start('vm');
  const id = await sh(
    overlay,
    'echo A-TOKEN >/root/.netrc; echo mine >/srv/task/state; sync; rm /root/.netrc; sync; cat /etc/machine-id',
  );
  await overlay.exec(['sh', '-c', 'echo c >/proc/sysrq-trigger']).catch(() => {});
  await overlay.commit('crashed');
  const layer = readFileSync((await store.gilt.images.info('crashed')).path);
  expect([layer.includes('A-TOKEN'), layer.includes('.netrc'), layer.includes(id)]).toEqual([false, false, false]);
  await using child = await store.gilt.overlays.start('crashed', { cold: true });
  expect(await sh(child, `cat /srv/task/state; ! grep -q ${id} /etc/machine-id`)).toBe('mine');
});
