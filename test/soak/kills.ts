import { randomBytes } from 'node:crypto';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import fc from 'fast-check';
import { expect } from 'vitest';
import { MiB } from '../../host/units.js';
import { processesOf } from '../../scripts/scratch-stores.js';
import { askEngine, contextOf, expectAllSound, machineOf, unfinishedFiles } from '../support/faults.js';
import { lendHello } from '../support/lending.js';
import { addDisks, emptyStore, realRegistry } from '../support/registry.js';
import { openLoneStore, recipeFile, sh } from '../support/system.js';

/** Each gets the store ready, and gives the command to kill and a check of the work that it finishes. */
async function scenarios(store, overlays) {
  const { gilt } = store;
  const [teammate, { host }] = [emptyStore(), await realRegistry()];
  const { digest } = await addDisks(teammate, 'disk', 48 * MiB, 8 * MiB);
  const [reference, archive] = [`${host}/team/disk:1`, join(teammate.folder, 'disk.tar')];
  await teammate.images.push('disk', reference);
  await teammate.images.export('disk', archive);

  const names = async () => Object.keys(await gilt.images.list());
  const drop = async (name) => (await names()).includes(name) && gilt.images.delete(name);
  const addNoise = (name) => addDisks({ context: contextOf(store) }, name, MiB);
  const holds = async (image, mark) => {
    await using overlay = await gilt.overlays.start(image);
    expect(await sh(overlay, 'cat /srv/mark')).toBe(mark);
  };
  const arrival = (verb, source) => async () => {
    await drop('arrived');
    const check = async () => expect(await gilt.images.info('arrived')).toMatchObject({ digest });
    return { args: ['image', verb, source, '--name', 'arrived'], check };
  };
  const onOverlay = (overlay) => ({
    async [`commit ${overlay.id}`](mark) {
      await drop('committed');
      await sh(overlay, `echo ${mark} >/srv/mark; head -c 4M /dev/urandom >/srv/noise`);
      return {
        args: ['overlay', 'commit', overlay.id, 'committed'],
        // A commit stops the guest's processes or its disk for a moment.
        afterKill: () => sh(overlay, 'touch /srv/alive && sync', { timeoutMs: 60_000 }),
        // Each new VM golden would cost a boot.
        check: () => (overlay.id === 'vm' ? gilt.images.info('committed') : holds('committed', mark)),
      };
    },
    async [`reset ${overlay.id}`]() {
      await sh(overlay, 'echo dirty >/srv/task/state');
      const check = async () => expect(await sh(overlay, 'cat /srv/task/state')).toBe('pristine');
      return { args: ['overlay', 'reset', overlay.id], check };
    },
  });
  return {
    async create(mark) {
      await drop('built');
      const steps = `- run: head -c 4M /dev/urandom >/srv/noise && echo ${mark} >/srv/mark`;
      const recipe = recipeFile(`name: built\nfrom: {image: box}\nsteps:\n${steps}\ntest: test -s /srv/mark`);
      return { args: ['image', 'create', recipe], check: () => holds('built', mark) };
    },
    async clone() {
      await drop('twin');
      return { args: ['image', 'clone', 'box', 'twin', '--force'], check: () => gilt.images.info('twin') };
    },
    pull: arrival('pull', reference),
    import: arrival('import', archive),
    async delete() {
      await addNoise('doomed');
      return {
        args: ['image', 'delete', 'doomed', '--force'],
        isDone: async () => !(await names()).includes('doomed'),
        check: async () => expect(await names()).not.toContain('doomed'),
      };
    },
    async prune() {
      for (const _ of [1, 2]) await addNoise('moved');
      const { id } = await machineOf(store, (await gilt.overlays.start('box')).id);
      await askEngine(store, (docker) => docker.getContainer(`gilt-${id}`).remove({ force: true }));
      const check = async () => {
        expect(await gilt.images.history('moved')).toHaveLength(1);
        expect(await gilt.overlays.list()).toHaveLength(overlays.length);
      };
      return { args: ['prune', '--older-than', '0'], check };
    },
    ...Object.assign({}, ...overlays.map(onOverlay)),
  };
}

/** Whether the signal came while the command ran. */
async function interrupt(store, args, signal, delayMs) {
  const command = store.cli(args, { detached: true, timeout: 300_000, killSignal: 'SIGKILL' });
  await Promise.race([command, sleep(delayMs)]);
  const isLate = command.exitCode !== null;
  // A terminal's Ctrl-C reaches the whole group. A kill leaves the children running.
  if (!isLate) process.kill(signal === 'SIGINT' ? -command.pid : command.pid, signal);
  const result = await command;
  expect(result.timedOut).toBe(false);
  expect(result.stderr).not.toMatch(/^\s+at /m);
  if (result.exitCode !== 0 && !result.signal) {
    expect(result.exitCode, result.stderr).toBe(130);
    expect(result.stderr).toContain('gilt: Interrupted');
  }
  return result.exitCode !== 0;
}

/** Kills each command `rounds` times, and returns how many kills there were. The seed fixes their moments. */
export async function soak({ name, engine, rounds, seed, withVm }) {
  const store = await openLoneStore(name, { engine });
  const { gilt } = store;
  const images = Object.entries({ box: 'linux-docker', ...(withVm && { vm: 'linux-qemu' }) });
  const overlays = [];
  for (const [image, platform] of images) {
    await lendHello(store, image, platform);
    overlays.push(await gilt.overlays.start(image, { name: image }));
  }
  const finish = async ({ args, isDone, check }, what) => {
    const started = performance.now();
    const result = (await isDone?.()) ? undefined : await store.cli(args, { timeout: 300_000 });
    const elapsed = performance.now() - started;
    if (result) expect(result.exitCode, `${what}: ${result.stderr}`).toBe(0);
    await check();
    return elapsed;
  };
  const mark = () => randomBytes(6).toString('hex');
  const shares = fc.sample(fc.noBias(fc.nat(999)), { seed, numRuns: 10_000 });
  const bare = performance.now();
  await store.cli(['--version']);
  const launchMs = performance.now() - bare;

  let kills = 0;
  for (const [title, prepare] of Object.entries(await scenarios(store, overlays))) {
    let span = await finish(await prepare(mark()), title);
    for (const goal = kills + rounds; kills < goal; ) {
      const [task, signal] = [await prepare(mark()), (kills + seed) % 2 ? 'SIGINT' : 'SIGKILL'];
      // Little of interest happens while Node starts.
      const from = Math.min(launchMs, span) * 0.7;
      const delay = from + ((span - from) * shares.pop()) / 1000;
      const what = `${title}, ${signal} after ${Math.round(delay)} ms`;
      if (!(await interrupt(store, task.args, signal, delay))) {
        span = Math.max(delay, span * 0.8);
        continue;
      }
      kills += 1;
      console.log(`${kills}: ${what}`);
      expect(Object.keys(await gilt.images.list()), what).toEqual(expect.arrayContaining(images.map(([id]) => id)));
      await expectAllSound(store);
      await task.afterKill?.();
      await finish(task, what);
    }
  }

  await gilt.overlays.removeAll();
  await gilt.prune();
  const filters = { label: [`gilt.store=${store.paths.storeId}`] };
  expect(await askEngine(store, (docker) => docker.listContainers({ all: true, filters }))).toEqual([]);
  expect([...unfinishedFiles(store), ...processesOf(store.env, 'qemu-system')]).toEqual([]);
  await expectAllSound(store);
  return kills;
}
