import { readdirSync } from 'node:fs';
import { basename, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterEach, beforeAll, describe, expect, it } from 'vitest';
import { readMachineRecord } from '../../machine/driver.js';
import { processesOf } from '../../scripts/scratch-stores.js';
import { askEngine, machineOf } from '../support/faults.js';
import { startControlApi } from '../support/http.js';
import { lendHello } from '../support/lending.js';
import { jsonOf, openStore, recipeFile, sh } from '../support/system.js';

const WEIGHT = 'cat /sys/fs/cgroup/cpu.weight /sys/fs/cgroup/cpu/cpu.shares 2>/dev/null || true';
/** A container with a low weight stays half-ready until it has its full one. */
const SLOW = `
name: slow
from: { image: box }
warm: |
  weight() { ${WEIGHT}; }
  weight >/first-weight
  until [ "$(weight)" -gt 2 ]; do sleep 0.05; done`;

async function open(engine, name = 'next machine', env = {}) {
  const store = await openStore({ name, engine, env });
  const standbys = () => readdirSync(store.paths.dataFolder('standbys'));
  const containers = () =>
    askEngine(store, (docker) =>
      docker.listContainers({ all: true, filters: { label: [`gilt.store=${store.paths.storeId}`] } }),
    );
  const nextOf = async (overlay) => {
    await overlay.reset();
    await expect.poll(standbys).toHaveLength(1);
    return standbys()[0];
  };
  return { ...store, standbys, containers, nextOf };
}

const usual = await open('docker');
const idOf = async ({ id }) => basename((await machineOf(usual, id)).folder);
beforeAll(() => lendHello(usual, 'box'));
afterEach(() => usual.gilt.overlays.removeAll());

describe.each(['docker', 'podman'])('a container on %s', async (engine) => {
  const store = await open(engine);
  const { gilt, standbys, containers, nextOf } = store;
  const halfReady = async () => {
    const staging = store.paths.dataFolder('staging');
    const record = readdirSync(staging, { recursive: true }).find((name) => name.endsWith('machine.json'));
    const folder = record && join(staging, record, '..');
    const name = folder && `gilt-${(await readMachineRecord(folder)).id}`;
    const isWarming =
      name &&
      (await askEngine(store, (docker) => docker.getContainer(name).infoArchive({ path: '/first-weight' })).catch(
        () => false,
      ));
    return isWarming ? basename(folder) : undefined;
  };

  it('has its next machine ready from its first reset on, and leaves nothing behind', async () => {
    const overlay = await gilt.overlays.start('box');
    await sleep(1500);
    expect(standbys()).toEqual([]);
    const next = await nextOf(overlay);
    await sh(overlay, 'echo dirty >/srv/task/state');
    await nextOf(overlay);
    expect([await idOf(overlay), await sh(overlay, 'cat /srv/task/state')]).toEqual([next, 'pristine']);
    await overlay.remove();
    expect([standbys(), await containers()]).toEqual([[], []]);
  });

  it('hands a half-ready one to an early reset with its full priority, and gives one up with its overlay', async () => {
    await gilt.images.create(recipeFile(SLOW), { warm: false });
    const overlay = await gilt.overlays.start('slow');
    const full = await sh(overlay, WEIGHT);
    await overlay.reset();
    await expect.poll(halfReady).toBeDefined();
    const next = await halfReady();
    await overlay.reset();
    expect([await idOf(overlay), await sh(overlay, WEIGHT)]).toEqual([next, full]);
    expect(Number(await sh(overlay, 'cat /first-weight'))).toBeLessThanOrEqual(2);

    await expect.poll(halfReady).toBeDefined();
    await overlay.remove();
    expect([standbys(), await containers()]).toEqual([[], []]);
  });
});

it('keeps one for a VM, which a start may take', async () => {
  await lendHello(usual, 'vm', 'linux-qemu');
  const next = await usual.nextOf(await usual.gilt.overlays.start('vm'));
  expect(await idOf(await usual.gilt.overlays.start('vm'))).toBe(next);
  await expect.poll(usual.standbys).toHaveLength(1);
  await usual.gilt.overlays.removeAll();
  expect(processesOf(usual.env, 'qemu-system')).toEqual([]);
});

it('makes none with --no-standby or --allow, nor beside a pool of the same kind', async () => {
  const { gilt, standbys } = usual;
  const { call } = await startControlApi(usual);
  const { id } = await jsonOf(usual, ['overlay', 'start', 'box', '--no-standby', '--cpus', '2']);
  const { body } = await call('POST', 'overlays', { image: 'box', standby: false, cpus: 2 });
  const overlays = [
    ...(await Promise.all([id, body.id].map((each) => gilt.overlays.get(each)))),
    await gilt.overlays.start('box', { allow: ['198.51.100.1'] }),
    await gilt.overlays.start('box'),
  ];
  await gilt.pools.set('box', 1);
  for (const overlay of overlays) await overlay.reset();
  await expect.poll(standbys).toHaveLength(1);
  await sleep(5000);
  expect([standbys().length, readdirSync(usual.paths.dataFolder('staging'))]).toEqual([1, []]);
  await gilt.pools.set('box', 0);
});

it('gives way to a start that is short of memory, and is not made while memory is short', async () => {
  const first = await usual.gilt.overlays.start('box');
  await usual.nextOf(first);
  const short = { GILT_MEMORY_RESERVE: '900T' };
  await (await open('docker', undefined, short)).gilt.overlays.start('box', { network: 'none' });

  const tight = await open('docker', 'short of memory', short);
  await lendHello(tight, 'box');
  await using overlay = await tight.gilt.overlays.start('box', { network: 'none' });
  await overlay.reset();
  await sleep(4000);
  expect([tight.standbys(), (await tight.containers()).length]).toEqual([[], 1]);
  expect(usual.standbys()).toEqual([]);
  await usual.nextOf(first);
});
