import { execa } from 'execa';
import { CLI_FILE, packageFile } from '../../host/package-files.js';
import { asRoot } from '../../scripts/private-docker.js';

/** Runs a script from this folder on the host that test-network.sh makes, and returns the lines that it printed. */
export async function inTestNetwork(store, script, image) {
  // Keeps the store's service running out here, and not in the namespace.
  await using _anchor = await store.gilt.overlays.start(image);
  const variables = Object.entries({ ...store.env, PATH: process.env.PATH }).map(([name, value]) => `${name}=${value}`);
  const command = [
    ...['sh', packageFile('test/support/test-network.sh'), process.execPath, packageFile(`test/support/${script}`)],
    ...[`${process.getuid()}`, `${process.getgid()}`, CLI_FILE, image],
  ];
  return (await execa(...asRoot('unshare', '--net', '--mount', 'env', ...variables, ...command))).stdout.split('\n');
}
