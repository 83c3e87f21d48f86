import { spawn } from 'node:child_process';
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterEach, expect, it, onTestFinished } from 'vitest';
import { identify, isRunning, kill } from '../../host/processes.js';
import { startPrivateDocker } from '../../scripts/private-docker.js';
import { processesOf } from '../../scripts/scratch-stores.js';
import { askEngine, contextOf, expectAllSound, expectClearFailure, machineOf } from '../support/faults.js';
import { lendHello } from '../support/lending.js';
import { addDisks } from '../support/registry.js';
import { jsonOf, openLoneStore, sh } from '../support/system.js';

const podman = await openLoneStore('crashes', { engine: 'podman' });
const docker = await openLoneStore('crashes on docker');
afterEach(() => expectAllSound(podman));

const killAll = (pids) => pids.flatMap((pid) => identify(pid) ?? []).forEach((found) => void kill(found));

/** Starts a long command, and resolves once it runs. */
async function startTask(store, overlay) {
  const task = store.cli(['overlay', 'exec', overlay.id, '--', 'sh', '-c', 'touch /srv/busy; sleep 600'], {
    timeout: 180_000,
  });
  await sh(overlay, 'until test -e /srv/busy; do sleep 0.1; done');
  return { task };
}

async function expectResets(store, overlay) {
  await jsonOf(store, ['overlay', 'reset', overlay.id]);
  expect(await sh(overlay, 'test ! -e /srv/busy && cat /srv/task/state')).toBe('pristine');
}

it("fails a command when gilt's Podman service is killed under it, and keeps the overlay", async () => {
  await lendHello(podman, 'box');
  await using overlay = await podman.gilt.overlays.start('box');
  const { task } = await startTask(podman, overlay);
  killAll(processesOf(podman.env, 'system\0service'));
  expectClearFailure(await task, /^gilt: .*engine/s);
  expect(await sh(overlay, 'ls /srv/busy')).toBe('/srv/busy');
  await expectResets(podman, overlay);
});

it('fails a command when Docker is killed under it, and resets the overlay on the next engine', async () => {
  const engine = await startPrivateDocker();
  onTestFinished(() => engine[Symbol.asyncDispose]());
  const store = await openLoneStore('lost docker', { engine: 'docker', env: { DOCKER_HOST: engine.address } });
  await lendHello(store, 'box');
  const overlay = await store.gilt.overlays.start('box');
  const { task } = await startTask(store, overlay);
  await engine[Symbol.asyncDispose]();
  expectClearFailure(await task, /^gilt: .*engine/s);
  expect(await jsonOf(store, ['overlay', 'list'])).toMatchObject([{ status: 'failed' }]);

  const later = await openLoneStore('lost docker', { engine: 'docker' });
  await expectResets(later, await later.gilt.overlays.get(overlay.id));
  await jsonOf(later, ['overlay', 'remove', overlay.id]);
});

it.each([
  ['Podman', podman],
  ['Docker', docker],
])('goes on after the user has emptied %s of containers and images', async (_name, store) => {
  await lendHello(store, 'box');
  await using overlay = await store.gilt.overlays.start('box');
  await overlay.reset();
  // The service removes the container that the reset left.
  await expect.poll(() => readdirSync(store.paths.dataFolder('trash'))).toEqual([]);
  await expect.poll(() => readdirSync(store.paths.dataFolder('standbys'))).toHaveLength(1);
  await askEngine(store, async (engine) => {
    // Other tests share this Docker.
    const options = { all: true, filters: { label: [`gilt.store=${store.paths.storeId}`] } };
    for (const { Id } of await engine.listContainers(options)) await engine.getContainer(Id).remove({ force: true });
    const tags = (await engine.listImages()).flatMap(({ RepoTags }) => RepoTags ?? []);
    const own = tags.filter((tag) => tag.includes(store.paths.storeId));
    expect(own).not.toEqual([]);
    for (const tag of own) await engine.getImage(tag).remove({ force: true });
  });
  expectClearFailure(await store.cli(['overlay', 'exec', overlay.id, '--', 'true']), 'gilt overlay reset');
  // In this process, which has seen the image there.
  await overlay.reset();
  expect(await sh(overlay, 'cat /srv/task/state')).toBe('pristine');
});

it('takes up the state from before a reboot, and signals none of the processes that now have its pids', async () => {
  const { gilt, paths, env } = podman;
  await lendHello(podman, 'box');
  await lendHello(podman, 'vm', 'linux-qemu');
  const overlays = [await gilt.overlays.start('box', { name: 'box' }), await gilt.overlays.start('vm', { name: 'vm' })];
  for (const overlay of overlays) await sh(overlay, 'touch /srv/busy');
  const [box, vm] = await Promise.all(overlays.map(({ id }) => machineOf(podman, id)));
  const { State } = await askEngine(podman, (engine) => engine.getContainer(`gilt-${box.id}`).inspect());

  // The power cut: monitors first, so that nothing is left to record the end of the rest.
  const everything = () => [...processesOf(undefined, paths.runtimeFolder()), ...processesOf(env)];
  killAll([...everything(), State.Pid]);
  await expect.poll(everything).toEqual([]);
  const stranger = identify(spawn('sleep', ['600']).pid);
  onTestFinished(() => kill(stranger));
  const record = join(vm.folder, 'machine.json');
  // Even the start time is the same, and only the boot differs.
  const reused = (_key, value) => (value?.boot ? { ...stranger, boot: 'an earlier boot' } : value);
  writeFileSync(record, JSON.stringify(JSON.parse(readFileSync(record, 'utf8'), reused)));
  writeFileSync(join(paths.runtimeFolder(), 'boot'), 'an earlier boot');

  const listed = await jsonOf(podman, ['overlay', 'list']);
  expect(listed.map(({ status }) => status)).toEqual([expect.stringMatching(/failed|stopped/), 'failed']);
  for (const overlay of overlays) {
    expectClearFailure(await podman.cli(['overlay', 'exec', overlay.id, '--', 'true']), 'gilt overlay reset');
    await expectResets(podman, overlay);
    await overlay.remove();
  }
  await gilt.prune();
  expect(isRunning(stranger)).toBe(true);
});

it('keeps a VM on its own golden while the name moves, is deleted and is pruned', async () => {
  const { gilt } = podman;
  await lendHello(podman, 'vm', 'linux-qemu');
  await using overlay = await gilt.overlays.start('vm');
  await addDisks({ context: contextOf(podman) }, 'vm', 1000);
  await gilt.images.delete('vm');
  await gilt.prune({ olderThanMs: 0 });
  expect(await sh(overlay, 'echo 3 >/proc/sys/vm/drop_caches; jq -n 7')).toBe('7');
  await expectResets(podman, overlay);
});
