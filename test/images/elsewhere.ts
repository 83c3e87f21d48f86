import { join } from 'node:path';
import { execa } from 'execa';
import { expect } from 'vitest';
import { formatLock } from '../../recipes/lock.js';
import { asRoot } from '../../scripts/private-docker.js';
import { scratch } from '../support/files.js';
import { serveFiles } from '../support/servers.js';
import { CLI, openStore } from '../support/system.js';

/** Another host name and resolver, and then the user that runs the tests, with another umask. */
const ELSEWHERE = `
hostname elsewhere
mount --bind "$1" /etc/resolv.conf
umask 077
owner=$2 group=$3
shift 3
exec setpriv --reuid "$owner" --regid "$group" --init-groups "$@"`;

/** What a first build makes, its lock as a file, and a mirror that has only the locked files. */
export async function buildFirst(recipe, options = {}) {
  const { gilt, paths } = await openStore();
  const { name, digest } = await gilt.images.create(recipe, options);
  const { key, entry } = await gilt.recipes.lock(recipe, options);
  const lock = join(scratch({ lock: formatLock({ [key]: entry }) }), 'lock');
  const files = [...entry.packages, ...entry.tools].flatMap((set) => set.files);
  const mirror = await serveFiles((path) => {
    const file = files.find((locked) => path === `/other/${locked.path}`);
    return file && join(paths.cache, 'downloads', file.sha256);
  });
  expect((await gilt.images.info(name)).promise).toBe('bit-identical');
  return { digest, lock, mirror: `${mirror.url}/other` };
}

/** Runs a command of gilt's that must succeed, as on another host whose mirror is `mirror`. */
export async function elsewhere({ env }, { mirror }, args) {
  const resolver = join(scratch({ resolver: 'search elsewhere.test\nnameserver 127.0.0.9\n' }), 'resolver');
  const { PATH, HOME } = process.env;
  const variables = Object.entries({ ...env, PATH, HOME, TZ: 'Asia/Kathmandu', GILT_DEBIAN_MIRROR: mirror });
  const host = ['sh', '-ec', ELSEWHERE, 'sh', resolver, `${process.getuid()}`, `${process.getgid()}`];
  const gilt = ['env', ...variables.map((pair) => pair.join('=')), process.execPath, CLI, ...args, '--format', 'json'];
  const { stdout, stderr } = await execa(...asRoot('unshare', '--uts', '--mount', ...host, ...gilt));
  return { ...JSON.parse(stdout), outcomes: new Set(stderr.match(/(?<=^ {2})(done|cached)/gm)) };
}

export function buildElsewhere(store, recipe, first, ...flags) {
  return elsewhere(store, first, ['image', 'create', recipe, '--locked', '--lock', first.lock, '--no-warm', ...flags]);
}
