import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:https';
import { join } from 'node:path';
import { execa } from 'execa';
import { expect, it, onTestFinished } from 'vitest';
import { findProgram } from '../../../host/programs.js';
import { scratch } from '../../support/files.js';
import { pathWith } from '../../support/programs.js';
import { realRegistry } from '../../support/registry.js';
import { jsonOf, openLoneStore, recipeFile, recorder, sh } from '../../support/system.js';

const RECIPE = 'name: base\nplatform: linux-docker\nfrom: { debian: trixie }';
const WITHOUT_TOOLS = { mmdebstrap: undefined, 'dpkg-deb': undefined, 'apt-get': undefined };
/** The real program, on a host whose apt knows only keys that Debian has retired. */
const WITH_OLD_KEYRING = `exec unshare --map-root-user --mount sh -ec '
  mount --bind /usr/share/keyrings/debian-archive-removed-keys.gpg /usr/share/keyrings/debian-archive-keyring.gpg
  mount -t tmpfs tmpfs /etc/apt/trusted.gpg.d
  exec "$@"' sh ${findProgram('mmdebstrap', process.env)} "$@"`;

/** A store that has built the base in the usual way, and a function that opens others with it as their bootstrap image. */
async function buildUsual() {
  const image = `${(await realRegistry()).host}/debian:trixie`;
  const open = (env, engine) => openLoneStore('bootstrap', { engine, env: { GILT_BOOTSTRAP_IMAGE: image, ...env } });
  const { gilt } = await open();
  const { digest } = await gilt.images.create(recipeFile(RECIPE));
  return { gilt, digest, open, publish: () => gilt.images.push('base', image) };
}

/** A front for `mirror` on loopback, with a certificate that no system trusts. */
async function httpsFront(mirror) {
  const cwd = scratch();
  const certify = 'req -x509 -newkey rsa:2048 -nodes -keyout key -out cert -subj /CN=localhost';
  await execa('openssl', [...certify.split(' '), '-addext', 'subjectAltName=DNS:localhost'], { cwd });
  const [key, cert] = ['key', 'cert'].map((name) => readFileSync(join(cwd, name)));
  const paths = [];
  const server = createServer({ key, cert }, async ({ url }, response) => {
    paths.push(url);
    const answer = await fetch(new URL(url, mirror));
    response.writeHead(answer.status).end(Buffer.from(await answer.arrayBuffer()));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  const GILT_DEBIAN_MIRROR = `https://localhost:${server.address().port}${new URL(mirror).pathname}`;
  return { paths, env: { GILT_DEBIAN_MIRROR, NODE_EXTRA_CA_CERTS: join(cwd, 'cert') } };
}

it("builds the same Debian base with the host's programs, without them, and with an old keyring", async () => {
  const { digest, open, publish } = await buildUsual();
  const build = ({ gilt }, options) =>
    gilt.images.create(recipeFile(RECIPE), { name: 'other', cache: false, ...options });

  const bare = await open({ PATH: pathWith(WITHOUT_TOOLS) });
  await expect(build(bare)).rejects.toMatchObject({ message: expect.stringContaining("the image for Debian's tools") });
  await publish();
  expect((await build(bare)).digest).toBe(digest);

  const [old, seen] = [await open({ PATH: pathWith({ mmdebstrap: WITH_OLD_KEYRING }) }), recorder()];
  expect((await build(old, seen)).digest).toBe(digest);
  expect(seen.output).toContainEqual(expect.stringContaining("This host's keyring lacks the keys of trixie"));
});

it('builds the same image from an HTTPS mirror, though no machine of the build has certificates', async () => {
  const { gilt, open, publish } = await buildUsual();
  await publish();
  const recipe = `${RECIPE}\nsteps: [packages: tree]`;
  const { digest } = await gilt.images.create(recipeFile(recipe), { name: 'plain' });
  await using overlay = await gilt.overlays.start('plain');
  const front = await httpsFront(await sh(overlay, 'cat /etc/apt/mirrors/debian.list'));

  // The tests' Docker has a loopback of its own.
  const store = await open({ PATH: pathWith(WITHOUT_TOOLS), ...front.env }, 'podman');
  const args = ['image', 'create', recipeFile(recipe), '--name', 'secure', '--no-cache'];
  expect(await jsonOf(store, args)).toMatchObject({ digest });
  expect(front.paths).toContainEqual(expect.stringContaining('/dists/trixie-security/InRelease'));
});
