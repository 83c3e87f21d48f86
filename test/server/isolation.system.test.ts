import { execa } from 'execa';
import { expect, it } from 'vitest';
import { packageFile } from '../../host/package-files.js';
import { asRoot } from '../../scripts/private-docker.js';
import { stopServices } from '../../scripts/scratch-stores.js';
import { lendHello } from '../support/lending.js';
import { CLI, openStore } from '../support/system.js';

it("keeps a guest's root from the control API, another overlay's forwarded port and a gateway without a token", async () => {
  const store = await openStore({ name: 'neighbours', engine: 'podman' });
  const { env } = store;
  const platforms = ['linux-docker', 'linux-qemu'];
  for (const platform of platforms) await lendHello(store, platform, platform);
  // They must run in the namespace, with the guests.
  await stopServices(env);

  const variables = Object.entries({ ...env, PATH: process.env.PATH }).map((pair) => pair.join('='));
  const asUser = ['setpriv', `--reuid=${process.getuid()}`, `--regid=${process.getgid()}`, '--init-groups'];
  const scenario = [process.execPath, packageFile('test/support/neighbours.js'), CLI, ...platforms];
  const network = ['sh', packageFile('test/support/test-network.sh')];
  const { stdout } = await execa(
    ...asRoot('unshare', '--net', '--mount', 'env', ...variables, ...network, ...asUser, ...scenario),
  );
  // The host reaches all three, and the guests reach what is not on loopback, so the probes do work.
  expect(JSON.parse(stdout)).toEqual({
    host: [401, 'hello', 200],
    'linux-docker': ['connected 198.51.100.1:7001'],
    'linux-qemu': ['connected 198.51.100.1:7001', 'answered 198.51.100.1:7001'],
  });
});
