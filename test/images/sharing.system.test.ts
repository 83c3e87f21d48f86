import { once } from 'node:events';
import { readFileSync, rmSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { execa } from 'execa';
import { beforeAll, expect, inject, it, onTestFinished } from 'vitest';
import { CLI_FILE } from '../../host/package-files.js';
import { asRoot } from '../../scripts/private-docker.js';
import { scratch } from '../support/files.js';
import { realRegistry } from '../support/registry.js';
import { HELLO, openStore, recipeFile, sh } from '../support/system.js';

const { gilt } = await openStore({ name: 'publisher' });
const docker = async (...args) =>
  (await execa('docker', args, { env: { DOCKER_HOST: inject('docker'), DOCKER_BUILDKIT: '0' } })).stdout;
const skopeo = async (...args) => (await execa('skopeo', ['--insecure-policy', ...args])).stdout;
const copy = (from, to, ...flags) =>
  skopeo('copy', '--src-tls-verify=false', '--dest-tls-verify=false', ...flags, from, to);
const NOTES = 'name: notes\nfrom: { image: hello }\nsteps: [copy: { from: note, to: /note }]';

beforeAll(() => gilt.images.create(HELLO));

async function checkResets({ overlays }, image) {
  await using overlay = await overlays.start(image);
  await sh(overlay, 'echo dirty >/srv/task/state');
  await overlay.reset();
  expect(await sh(overlay, 'cat /srv/task/state')).toBe('pristine');
}

it('gives a teammate a container that starts, resets and can be rebuilt, also through a copy by skopeo', async () => {
  const { host } = await realRegistry();
  const recipe = recipeFile(NOTES, { note: 'shared' });
  const { digest } = await gilt.images.create(recipe);
  rmSync(dirname(recipe), { recursive: true });
  const { reference } = await gilt.images.push('notes', `${host}/notes`);
  expect((await gilt.images.push('notes', `${host}/notes`)).reference).toBe(reference);
  expect(JSON.parse(await skopeo('inspect', '--tls-verify=false', `docker://${host}/notes`)).Env).toContain(
    'TASK_HOME=/srv/task',
  );
  await copy(`docker://${host}/notes`, `docker://${host}/copied`, '--all');

  const teammate = (await openStore({ name: 'teammate' })).gilt;
  expect((await teammate.images.pull(`${host}/copied`, { warm: true })).digest).toBe(digest);
  await checkResets(teammate, 'copied');
  expect(await teammate.images.verify('copied', { rebuild: true })).toMatchObject({
    ok: true,
    promise: 'bit-identical',
    rebuild: { identical: true },
  });
});

it('is pulled and run by Docker', async () => {
  // The engine has a network of its own, so the registry and the push run in there.
  const [pid] = (await execa('pgrep', ['-f', `^dockerd .*${inject('docker')}`])).stdout.split('\n');
  const inside = (...command) =>
    asRoot('nsenter', '--target', pid, '--net', 'setpriv', `--reuid=${process.getuid()}`, ...command);
  const settings = { version: '0.1', storage: { inmemory: {} }, http: { addr: '127.0.0.1:5000' } };
  const registry = execa(
    ...inside('docker-registry', 'serve', join(scratch({ config: JSON.stringify(settings) }), 'config')),
    { reject: false },
  );
  onTestFinished(async () => void (registry.kill() && (await registry)));
  await once(registry.stderr, 'data');
  const { env } = await openStore({ name: 'publisher' });
  await execa(
    ...inside(
      'env',
      `PATH=${process.env.PATH}`,
      ...Object.entries(env).map((pair) => pair.join('=')),
      process.execPath,
      CLI_FILE,
      'image',
      'push',
      'hello',
      '127.0.0.1:5000/hello',
    ),
  );

  await docker('pull', '127.0.0.1:5000/hello');
  const container = await docker('run', '--detach', '127.0.0.1:5000/hello');
  onTestFinished(() => docker('rm', '--force', container));
  expect(await docker('exec', container, 'sh', '-c', 'cat $TASK_HOME/state')).toBe('pristine');
});

it("takes anybody's image in each form, runs its own program, and builds on it as the lock says", async () => {
  const { host } = await realRegistry();
  const cwd = scratch({
    Dockerfile:
      'FROM scratch\nADD root.tar /\nENV WHO=them\nWORKDIR /tmp\nUSER nobody\nCMD ["sh", "-c", "id -un >started; exec bash"]\n',
  });
  const { path, files } = await gilt.images.info('hello');
  await execa('cp', [join(dirname(path), files[0].slice(7)), join(cwd, 'root.tar')]);
  await docker('build', '--tag', 'theirs:1', cwd);
  await docker('save', '--output', join(cwd, 'saved.tar'), 'theirs:1');
  const digest = await docker('inspect', '--format', '{{.Id}}', 'theirs:1');
  await copy(`docker-archive:${cwd}/saved.tar`, `docker://${host}/theirs:1`, '--format', 'v2s2');
  await copy(`docker-archive:${cwd}/saved.tar`, `oci:${cwd}/layout`, '--dest-compress-format', 'zstd');
  await copy(`oci:${cwd}/layout`, `docker://${host}/zstd`, '--preserve-digests');
  expect(await skopeo('inspect', '--raw', '--tls-verify=false', `docker://${host}/zstd`)).toContain('tar+zstd');

  const { gilt: user, cli } = await openStore({ name: 'foreign images', engine: 'docker' });
  await user.images.pull(`${host}/zstd`);
  const zstd = await user.images.info('zstd');
  await user.images.delete('zstd');
  expect((await cli(['image', 'create', 'linux-docker', '--docker-image', `${host}/theirs:1`])).stdout).toBe(
    `linux-docker ${digest}`,
  );
  expect((await user.images.info('linux-docker')).files).toEqual(zstd.files);
  expect(
    (await user.images.create('linux-docker', { dockerImage: 'theirs:1', skipPull: true, name: 'local' })).digest,
  ).toBe(digest);
  await expect(user.images.create('linux-docker', { dockerImage: `${host}/absent`, skipPull: true })).rejects.toThrow(
    'Neither the container engine nor the store',
  );

  await using overlay = await user.overlays.start('linux-docker');
  for (let count = 0; count < 2; count++) await overlay.reset();
  await expect.poll(() => sh(overlay, 'cat /tmp/started; echo $WHO; echo kept >/tmp/note')).toBe('nobody\nthem');
  await overlay.commit('changed');
  await using changed = await user.overlays.start('changed');
  expect(await sh(changed, 'cat /tmp/note /proc/1/comm')).toMatch(/^kept\n(ba)?sh$/);

  const recipe = recipeFile(`name: child\nfrom: { oci: "${host}/theirs:1" }\nsteps: [run: echo $WHO >/who]`);
  const built = await user.images.create(recipe);
  expect(
    JSON.parse(readFileSync(join(dirname(recipe), 'recipe.lock.json'))).builds['linux-docker/amd64'].base,
  ).toMatchObject({ digest });
  await gilt.images.push('hello', `${host}/theirs:1`);
  const teammate = (await openStore({ name: 'teammate' })).gilt;
  expect((await teammate.images.create(recipe, { locked: true })).digest).toBe(built.digest);
  await teammate.recipes.lock(recipe, { update: true });
  await teammate.images.create(recipe);
  await checkResets(teammate, 'child');
});
