import { readdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { afterEach, beforeAll, describe, expect, it } from 'vitest';
import { scratch } from '../support/files.js';
import { lendHello } from '../support/lending.js';
import { HELLO, jsonOf, openStore, recorder, sh } from '../support/system.js';
import { ASK, LIE, SERVER, taskFile } from './support.js';

const store = await openStore({ name: 'tasks' });
const podman = await openStore({ name: 'tasks on Podman', engine: 'podman' });
const states = (prefix) => readdirSync(store.paths.dataFolder('warm')).filter((name) => name.startsWith(prefix));
const rewardOf = async (overlay) => (await overlay.score()).reward;
const QUIET = { network: 'none', standby: false };

beforeAll(async () => {
  await lendHello(store, 'vm', 'linux-qemu');
  for (const { gilt } of [store, podman]) await gilt.images.create(HELLO, { name: 'box' });
});
afterEach(() => Promise.all([store, podman].map(({ gilt }) => gilt.overlays.removeAll())));

it.each(['box', 'vm'])('prepares a task once in a %s, resets to it, and moves to another', async (image) => {
  const setup = [
    { env: { COLOUR: 'red' } },
    { copy: { from: 'note', to: '/tmp/note' } },
    { run: 'cat /proc/sys/kernel/random/uuid >/srv/once; setsid -f sleep 7001' },
  ];
  const file = taskFile({ image, setup, open: SERVER, max_steps: 5 }, { note: 'first' });
  const info = await jsonOf(store, ['task', 'start', file, '--network', 'none', '--serve']);
  expect(info).toMatchObject({ image, task: 'task', instruction: 'Do it.', max_steps: 5 });
  expect(info).not.toHaveProperty('snapshot');
  const overlay = await store.gilt.overlays.get(info.id);
  const state = (of) =>
    sh(
      of,
      `cat /tmp/note /srv/once; ${ASK} | cut -d' ' -f2; echo $COLOUR; grep -ls '700[1]' /proc/[0-9]*/cmdline || :`,
    );
  const first = await state(overlay);
  expect(first).toMatch(/^first[\w-]{36}\nred\nred$/);
  const seen = recorder();
  expect(await state(await store.gilt.tasks.start(file, { ...QUIET, ...seen }))).toBe(first);
  expect(seen.notices.join()).not.toContain('Preparing');

  // Neither an edit of its files nor a prune reaches an overlay that runs.
  writeFileSync(join(dirname(file), 'note'), 'second');
  await store.gilt.prune({ olderThanMs: 0 });
  await sh(overlay, 'rm /tmp/note');
  await overlay.reset();
  expect(await state(overlay)).toBe(first);
  await overlay.reset({ task: file });
  await overlay.reset();
  expect(await state(overlay)).toMatch(/^second/);
  expect(await overlay.info()).toMatchObject({ api_url: info.api_url, digest: info.digest });
  const other = taskFile({ image: image === 'vm' ? 'box' : 'vm' });
  await expect(overlay.reset({ task: other })).rejects.toMatchObject({ code: 'mismatch' });
  expect(await store.gilt.snapshots.list()).toEqual([]);
});

describe.each([
  ['Docker', store, 'box'],
  ['Podman', podman, 'box'],
  ['a VM', store, 'vm'],
])('a score by files on %s', (_where, { gilt }, image) => {
  const setup = [{ run: 'mkdir /srv/out; echo todo >/srv/out/state; echo done >/srv/answer; touch /srv/old' }];
  const start = (score) => gilt.tasks.start(taskFile({ image, setup, score }), QUIET);

  it('is not fooled by a guest that has replaced its tools', async () => {
    const overlay = await start({ files: ['/srv/out/state'], run: 'grep -qsx done /srv/out/state || exit 1' });
    await sh(overlay, `ln -sf /srv/answer /srv/out/state`);
    expect(await overlay.score()).toEqual({ reward: 0, output: expect.not.stringContaining('flush') });
    await sh(overlay, `rm -r /srv/out; mkdir /srv/in; echo done >/srv/in/state; ln -s in /srv/out`);
    expect(await rewardOf(overlay)).toBe(0);
    await sh(overlay, `rm /srv/out; mkdir /srv/out; echo todo >/srv/out/state; ${LIE}`);
    expect(await rewardOf(overlay)).toBe(0);
    await sh(overlay, 'echo done >/srv/out/state');
    expect(await overlay.score()).toEqual({ reward: 1, output: '' });
  });

  it("sees the agent's folders, owners, modes, holes and deletions, and no other file of the agent's", async () => {
    const list = `cd /srv; ls -d old extra 2>/dev/null || :
      find out -printf '%p %y %U %m %l\\n' | sort; find out -type f | sort | xargs -d '\\n' cat | md5sum`;
    const overlay = await start({ files: ['/srv/out/', '/srv/old', '/srv/never/there'], run: list });
    await sh(
      overlay,
      `cd /srv/out; rm state ../old; mkdir many; (cd many; seq 500 | xargs touch)
      head -c 3000000 /dev/urandom >'é b'; ln 'é b' hard; ln -s many/1 link; truncate -s 5M holes; echo end >>holes
      chown 1234 holes; chmod 640 holes`,
    );
    const expected = await sh(overlay, list);
    await sh(overlay, 'touch /srv/extra');
    expect((await overlay.score()).output.trim()).toBe(expected);
  });
});

it('scores a VM without files in a fork, which the agent never sees', async () => {
  const score = `touch /srv/scored; echo judged; cat /dev/shm/reward >"$GILT_REWARD"`;
  const overlay = await store.gilt.tasks.start(taskFile({ image: 'vm', score }), QUIET);
  for (const reward of [0.25, 1]) {
    await sh(overlay, `test ! -e /srv/scored; echo ${reward} >/dev/shm/reward`);
    expect(await overlay.score()).toEqual({ reward, output: 'judged\n' });
  }
  expect(states('passing')).toEqual([]);
  await overlay.snapshot('after');
  const fork = await store.gilt.overlays.fork('after');
  expect([await rewardOf(fork), (await fork.info()).task]).toEqual([1, 'task']);
  await store.gilt.snapshots.delete('after');
});

it("scores files in a VM's memory, and those of a VM that has shut down", async () => {
  const start = (path) =>
    store.gilt.tasks.start(taskFile({ image: 'vm', score: { files: [path], run: `test -s ${path}` } }), QUIET);
  const [inMemory, stopped] = [await start('/run/note'), await start('/srv/note')];
  expect(await rewardOf(inMemory)).toBe(0);
  await sh(inMemory, 'echo a >/run/note');
  expect(await rewardOf(inMemory)).toBe(1);
  await sh(stopped, 'echo a >/srv/note; sync; echo o >/proc/sysrq-trigger').catch(() => {});
  await expect.poll(async () => (await stopped.info()).status).not.toBe('running');
  expect(await rewardOf(stopped)).toBe(1);
});

it('takes only a clear no for a reward of 0', async () => {
  const overlay = await store.gilt.tasks.start(
    taskFile({ image: 'box', score: { run: '. /srv/judge', timeout: '3s' } }),
    QUIET,
  );
  const scoreWith = (script) => overlay.writeFile('/srv/judge', script).then(() => overlay.score());
  expect(await scoreWith('echo no; exit 1')).toEqual({ reward: 0, output: 'no\n' });
  for (const [script, message] of [
    ['echo broken >&2; exit 1', 'wrote to stderr'],
    ['exit 2', 'code 2'],
    ['kill -9 $$', 'code 137'],
    ['sleep 100', 'timed out'],
    [': >"$GILT_REWARD"', 'not a number'],
    ['echo 1e999 >"$GILT_REWARD"', 'not a number'],
  ])
    await expect(scoreWith(script)).rejects.toThrow(message);
  const { run } = await overlay.info();
  expect(await store.gilt.episodes.show(run)).toMatchObject({ status: 'error', reward: null });
  expect(await store.cli(['overlay', 'score', overlay.id])).toMatchObject({ exitCode: 1, stdout: '' });
});

it('verifies tasks, and names those that pass idle, fail solved or vary', async () => {
  const [solution, score] = [{ run: 'touch /srv/done' }, 'test -e /srv/done'];
  const files = [
    { score, solution },
    { score: 'true', solution },
    { score: 'false', solution },
    { score: 'date +0.%N >"$GILT_REWARD"', solution },
    { score },
  ].map((task) => taskFile({ image: 'box', ...task }));
  const before = (await store.gilt.runs()).length;
  const { exitCode, stdout } = await store.cli(['task', 'verify', ...files, '--network', 'none', '--format', 'json']);
  expect([exitCode, JSON.parse(stdout).map(({ ok, problems }) => ok || problems[0])]).toEqual([
    1,
    [
      true,
      ...['passes with no action', 'fails with its solution', 'varies', 'no "solution"'].map((text) =>
        expect.stringContaining(text),
      ),
    ],
  ]);
  expect([(await store.gilt.runs()).length - before, await store.gilt.overlays.list()]).toEqual([8, []]);
});

it('says why a task cannot start, and leaves nothing', async () => {
  const start = (task, options) =>
    store.gilt.tasks.start(taskFile({ image: 'box', ...task }), { ...QUIET, ...options });
  await expect(start({ setup: [{ run: 'echo why; false' }] })).rejects.toMatchObject({
    message: expect.stringContaining('setup failed'),
    output: expect.stringContaining('why'),
  });
  await expect(start({ open: { run: 'nothing-there', port: 1 } })).rejects.toMatchObject({
    output: expect.stringContaining('not found'),
  });
  await expect(start({ open: { run: 'sleep 9', port: 1, timeout: '1s' } })).rejects.toMatchObject({
    output: expect.stringContaining('Nothing listens'),
  });
  await expect(start({ open: { run: 'true', window: 'a' } })).rejects.toThrow('no screen');
  await expect(start({}, { checkpoints: true })).rejects.toThrow('need a VM');
  await expect(start({ image: 'vm' }, { cold: true })).rejects.toThrow('--cold');
  expect([await store.gilt.overlays.list(), readdirSync(store.paths.dataFolder('staging'))]).toEqual([[], []]);
});

it.each(['box', 'vm'])("starts a task in OSWorld's format in a %s", async (image) => {
  const config = [
    { type: 'execute', parameters: { command: 'rm -rf /srv/task', shell: true } },
    { type: 'upload_file', parameters: { files: [{ local_path: 'a.txt', path: '/srv/task/a.txt' }] } },
    { type: 'launch', parameters: { command: ['sleep', '7002'] } },
  ];
  const file = join(
    scratch({ 'task.json': JSON.stringify({ id: 'abc', instruction: 'Look.', config }), 'a.txt': 'sent' }),
    'task.json',
  );
  await expect(store.gilt.tasks.start(file)).rejects.toThrow('names no image');
  const overlay = await store.gilt.tasks.start(file, { ...QUIET, image });
  await overlay.reset();
  const plain = await store.gilt.overlays.start(image, QUIET);
  await plain.setup(file);
  for (const each of [overlay, plain])
    expect(await sh(each, "cat /srv/task/*; grep -ls '700[2]' /proc/[0-9]*/cmdline | wc -l")).toBe('sent1');
  expect(await overlay.info()).toMatchObject({ task: 'abc', instruction: 'Look.' });
  await expect(overlay.score()).rejects.toThrow('no "score"');
});

it("opens a recipe's programs at every start, before those of a task", async () => {
  const recipe = join(
    scratch({ 'serving.yaml': JSON.stringify({ from: { image: 'box' }, open: SERVER }) }),
    'serving.yaml',
  );
  await store.gilt.images.create(recipe);
  expect(await sh(await store.gilt.overlays.start('serving', QUIET), ASK)).toMatch(/^0\.\d+$/);
  const open = { run: `${ASK} >/srv/asked && ${SERVER.run.replace('7000', '7001')}`, port: 7001 };
  expect(await sh(await store.gilt.tasks.start(taskFile({ image: 'serving', open }), QUIET), 'cat /srv/asked')).toMatch(
    /^0\.\d+$/,
  );
});

it('frees prepared states when they are old, and runs only when asked', async () => {
  const file = taskFile({ image: 'vm', score: 'true' });
  await (await store.gilt.tasks.start(file, QUIET)).score();
  await store.gilt.overlays.removeAll();
  const { runs } = await store.gilt.prune();
  expect([states('task').length > 0, runs.count > 0, runs.size > 0]).toEqual([true, true, true]);
  expect((await store.gilt.prune({ olderThanMs: 0 })).runs).toEqual(runs);
  expect(states('task')).toEqual([]);
  const { items } = await jsonOf(store, ['prune', '--runs-older-than', '0s']);
  expect([items.filter(({ kind }) => kind === 'run').length, await store.gilt.runs()]).toEqual([runs.count, []]);
  expect(await rewardOf(await store.gilt.tasks.start(file, QUIET))).toBe(1);
});
