import { afterEach, expect, it } from 'vitest';
import { referenceOf } from '../../scripts/cluster-setup.js';
import { jsonOf, sh } from '../support/system.js';
import { ASK, LIE, SERVER, taskFile } from '../tasks/support.js';
import { cli, openCluster, START_FLAGS } from './support.js';

const gilt = await openCluster();
afterEach(() => gilt.overlays.removeAll());

it.each(['vm', 'container'])('starts, scores, resets and moves a task in a %s', async (kind) => {
  const setup = [
    { env: { COLOUR: 'red' } },
    { copy: { from: 'state', to: '/srv/state' } },
    { run: 'cat /proc/sys/kernel/random/uuid >/srv/once' },
  ];
  const image = referenceOf(kind);
  const file = taskFile(
    { image, setup, open: SERVER, score: { files: ['/srv/state'], run: 'grep -qx done /srv/state' } },
    { state: 'todo' },
  );
  const { id, task } = await jsonOf({ cli }, ['task', 'start', file, ...START_FLAGS]);
  const overlay = await gilt.overlays.get(id);
  const state = (of) => sh(of, `cat /srv/state; ${ASK} | cut -d' ' -f2`);
  expect([task, await state(overlay), (await overlay.score()).reward]).toEqual(['task', 'todored', 0]);
  if (kind === 'vm') {
    await using second = await gilt.tasks.start(file);
    expect(await sh(second, 'cat /srv/once')).toBe(await sh(overlay, 'cat /srv/once'));
  }
  await sh(overlay, `echo done >/srv/state; ${kind === 'vm' ? LIE : ''}`);
  expect(await jsonOf({ cli }, ['overlay', 'score', id])).toEqual({ reward: 1, output: '' });
  const { run } = await overlay.info();
  expect(await gilt.episodes.show(run)).toMatchObject({ task: 'task', reward: 1 });

  await overlay.reset();
  expect([await state(overlay), (await overlay.info()).run === run]).toEqual(['todored', false]);
  await expect(overlay.reset({ task: taskFile({ image, setup: [{ run: 'false' }], score: 'true' }) })).rejects.toThrow(
    'setup failed',
  );
  await expect(overlay.score()).rejects.toThrow('not set up');
  await overlay.reset({ task: taskFile({ name: 'next', image, score: 'test ! -e /srv/state' }) });
  expect([(await overlay.info()).task, (await overlay.score()).reward]).toEqual(['next', 1]);
  expect(await gilt.overlays.list()).toHaveLength(1);
});
