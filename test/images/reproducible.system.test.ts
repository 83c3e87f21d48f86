import { readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import { expect, it } from 'vitest';
import { formatLock } from '../../recipes/lock.js';
import { asRoot } from '../../scripts/private-docker.js';
import { scratch } from '../support/files.js';
import { serveFiles } from '../support/servers.js';
import { CLI, openLoneStore, openStore } from '../support/system.js';

/** Another host name and resolver, and then the user that runs the tests, with another umask. */
const ELSEWHERE = `
hostname elsewhere
mount --bind "$1" /etc/resolv.conf
umask 077
owner=$2 group=$3
shift 3
exec setpriv --reuid "$owner" --regid "$group" --init-groups "$@"`;

/** The built-in desktop as a first build makes it, its lock as a file, and a mirror that has only the locked files. */
async function buildFirst(image) {
  const { gilt, paths } = await openStore();
  const { digest } = await gilt.images.create(image);
  const { key, entry } = await gilt.recipes.lock(image);
  const lock = join(scratch({ lock: formatLock({ [key]: entry }) }), 'lock');
  const files = [...entry.packages, ...entry.tools].flatMap((set) => set.files);
  const mirror = await serveFiles((path) => {
    const file = files.find((locked) => path === `/other/${locked.path}`);
    return file && join(paths.cache, 'downloads', file.sha256);
  });
  expect((await gilt.images.info(image)).promise).toBe('bit-identical');
  return { digest, lock, mirror: `${mirror.url}/other` };
}

async function buildElsewhere({ env }, image, { lock, mirror }, ...flags) {
  const resolver = join(scratch({ resolver: 'search elsewhere.test\nnameserver 127.0.0.9\n' }), 'resolver');
  const variables = {
    ...env,
    PATH: process.env.PATH,
    HOME: process.env.HOME,
    TZ: 'Asia/Kathmandu',
    GILT_DEBIAN_MIRROR: mirror,
  };
  const create = [
    process.execPath,
    CLI,
    'image',
    'create',
    image,
    '--locked',
    '--lock',
    lock,
    '--no-warm',
    '--format',
    'json',
  ];
  const { stdout, stderr } = await execa(
    ...asRoot(
      ...[
        'unshare',
        '--uts',
        '--mount',
        'sh',
        '-ec',
        ELSEWHERE,
        'sh',
        resolver,
        `${process.getuid()}`,
        `${process.getgid()}`,
      ],
      ...['env', ...Object.entries(variables).map((pair) => pair.join('=')), ...create, ...flags],
    ),
  );
  const outcomes = stderr.match(/^ {2}(done|cached)/gm);
  return { digest: JSON.parse(stdout).digest, outcomes: new Set(outcomes) };
}

it('gives the container desktop the same digest on Docker elsewhere as on Podman here, also when partly cached', async () => {
  const first = await buildFirst('linux-docker');
  const store = await openLoneStore('elsewhere-docker', { engine: 'docker' });
  expect(await buildElsewhere(store, 'linux-docker', first, '--no-cache')).toEqual({
    digest: first.digest,
    outcomes: new Set(['  done']),
  });

  // Only the large layers stay, so the steps that run again lie between cached ones.
  const steps = join(store.paths.cache, 'steps');
  const layers = readdirSync(steps).filter(
    (name) => /^\w{64}$/.test(name) && statSync(join(steps, name)).size < 2 ** 26,
  );
  for (const name of layers) rmSync(join(steps, name));
  const lock = readFileSync(first.lock, 'utf8');
  writeFileSync(first.lock, lock.replaceAll('\n', '\r\n'));
  expect(await buildElsewhere(store, 'linux-docker', first, '--force')).toEqual({
    digest: first.digest,
    outcomes: new Set(['  done', '  cached']),
  });
});

it("gives the VM desktop's disk the same digest elsewhere", async () => {
  const first = await buildFirst('linux-qemu');
  const store = await openLoneStore('elsewhere-podman');
  expect(await buildElsewhere(store, 'linux-qemu', first, '--no-cache')).toEqual({
    digest: first.digest,
    outcomes: new Set(['  done']),
  });
});
