import { readdir, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterEach, beforeAll, describe, expect, it } from 'vitest';
import { MiB } from '../../host/units.js';
import { readMachineRecord } from '../../machine/driver.js';
import { OverlayRecords } from '../../overlays/records.js';
import { Vm } from '../../platforms/qemu/vm.js';
import { processesOf } from '../../scripts/scratch-stores.js';
import { askEngine, contextOf } from '../support/faults.js';
import { lendHello } from '../support/lending.js';
import { HELLO, jsonOf, openStore, recipeFile, sh } from '../support/system.js';

// One store for both engines, so its service has the other engine's variables for one of them.
async function poolStore(engine) {
  const store = await openStore({ name: 'pools', engine });
  const folder = store.paths.dataFolder('standbys');
  const machineOf = async ({ id }) => (await new OverlayRecords(store.paths).read(id)).machine;
  return { ...store, folder, machineOf, standbys: () => readdir(folder) };
}

afterEach(async () => {
  const { gilt } = await poolStore('podman');
  for (const { image } of await gilt.pools.list()) await gilt.pools.set(image, 0);
  await gilt.overlays.removeAll();
});

describe.each([
  ['linux-docker', 'podman'],
  ['linux-docker', 'docker'],
  ['linux-qemu', 'podman'],
])('a pool of %s, with %s', async (platform, engine) => {
  const store = await poolStore(engine);
  const { gilt, standbys, machineOf } = store;
  const image = `hello-${platform}`;
  const isPaused = async (id) => {
    const folder = join(store.folder, id);
    const name = `gilt-${(await readMachineRecord(folder)).id}`;
    if (platform === 'linux-docker')
      return (await askEngine(store, (docker) => docker.getContainer(name).inspect())).State.Paused;
    using qmp = await (await Vm.find(contextOf(store).host, folder)).qmp();
    return (await qmp.execute('query-status')).status === 'paused';
  };

  beforeAll(() => lendHello(store, image, platform));

  it('holds paused machines, hands each to one task with the right clock, and refills', async () => {
    expect(await jsonOf(store, ['pool', 'set', image, '2'])).toMatchObject({ image, size: 2, ready: 2 });
    const waiting = await standbys();
    expect(await Promise.all(waiting.map(isPaused))).toEqual([true, true]);
    // Long enough for a clock that stood still to show.
    await sleep(4000);
    const overlay = await gilt.overlays.start(image);
    const before = Date.now();
    expect(Number(await sh(overlay, 'date +%s%3N'))).toBeGreaterThan(before - 2000);

    const first = await machineOf(overlay);
    await sh(overlay, 'touch /dirty');
    await expect.poll(standbys).toHaveLength(2);
    const refilled = await standbys();
    await overlay.reset();
    expect([waiting.includes(first), refilled.includes(first)]).toEqual([true, false]);
    expect(refilled).toContain(await machineOf(overlay));
    expect(await sh(overlay, 'ls /dirty 2>/dev/null || echo clean')).toBe('clean');
    await expect.poll(() => jsonOf(store, ['pool', 'list'])).toMatchObject([{ ready: 2 }]);
    await expect.poll(() => readdir(store.paths.dataFolder('trash'))).toEqual([]);
    expect(await new OverlayRecords(store.paths).machineFolders(overlay.id)).toHaveLength(1);
  });

  it('gives racing starts a machine each, and passes over a standby that has died', async () => {
    await gilt.pools.set(image, 3);
    const [dead, ...alive] = await standbys();
    const folder = join(store.folder, dead);
    await contextOf(store).drivers.destroy(folder);
    const started = await Promise.all([1, 2, 3, 4].map(() => jsonOf(store, ['overlay', 'start', image])));
    const machines = await Promise.all(started.map(machineOf));
    expect([new Set(machines).size, machines.includes(dead)]).toEqual([4, false]);
    expect(machines).toEqual(expect.arrayContaining(alive));
    const draws = started.map(async ({ id }) => sh(await gilt.overlays.get(id), 'od -An -N16 -tx1 /dev/urandom'));
    expect(new Set(await Promise.all(draws)).size).toBe(4);
  });
});

describe('any pool', async () => {
  const store = await poolStore('podman');
  const { gilt, standbys, machineOf } = store;
  beforeAll(() => gilt.images.create(HELLO));

  it('serves only a start with the same digest, resources, network and engine', async () => {
    await gilt.images.clone('hello', 'twin', { force: true });
    await gilt.pools.set('hello', 1, { network: 'none', memory: 256 * MiB });
    const waiting = await standbys();
    await gilt.overlays.start('hello', { network: 'none' });
    await gilt.overlays.start('hello', { memory: 256 * MiB });
    await (await poolStore('docker')).gilt.overlays.start('hello', { network: 'none', memory: 256 * MiB });
    expect(await standbys()).toEqual(waiting);
    expect([await machineOf(await gilt.overlays.start('twin', { network: 'none', memory: 256 * MiB }))]).toEqual(
      waiting,
    );
  });

  it('drops its standbys when the name moves, shrinks, and ends with its image', async () => {
    await gilt.images.clone('hello', 'moving', { force: true });
    await gilt.pools.set('moving', 2);
    const overlay = await gilt.overlays.start('moving', { standby: false });
    await sh(overlay, 'echo moved >/srv/task/state');
    const { digest } = await overlay.commit('moving');
    const digests = async () =>
      Promise.all(
        (await standbys()).map(async (id) => JSON.parse(await readFile(join(store.folder, id, 'standby.json'))).digest),
      );
    await expect.poll(digests).toEqual([digest, digest]);
    await overlay.reset();
    expect(await sh(overlay, 'cat /srv/task/state')).toBe('pristine');
    expect(await sh(await gilt.overlays.start('moving'), 'cat /srv/task/state')).toBe('moved');
    await expect.poll(digests).toEqual([digest, digest]);

    expect(await gilt.pools.set('moving', 1)).toMatchObject({ ready: 1 });
    const { id } = await readMachineRecord(join(store.folder, (await standbys())[0]));
    expect(processesOf(undefined, `gilt-${id}`)).not.toEqual([]);
    await gilt.images.delete('moving');
    await expect.poll(() => gilt.pools.list()).toEqual([]);
    await expect.poll(() => processesOf(undefined, `gilt-${id}`)).toEqual([]);
  });

  it('says why it cannot be filled', async () => {
    const recipe = '{ name: broken, from: { image: hello }, warm: "echo no luck; exit 9" }';
    await gilt.images.create(recipeFile(recipe), { warm: false });
    const { exitCode, stderr } = await store.cli(['pool', 'set', 'broken', '1']);
    expect([exitCode, stderr]).toEqual([
      1,
      expect.stringMatching(/exited with code 9\n.*no luck\n.*pool set broken 0/),
    ]);
    expect(await gilt.pools.list()).toMatchObject([{ ready: 0, error: expect.stringContaining('code 9') }]);
    await expect(gilt.pools.set('helo', 0)).rejects.toThrow('no image "helo"');
    await expect(gilt.pools.set('hello', 1001)).rejects.toThrow('from 0 to 1000');
  });
});
