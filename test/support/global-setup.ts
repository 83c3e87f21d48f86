import { cp, mkdtemp, readdir, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { packageFile } from '../../host/package-files.js';
import { mapParallel } from '../../host/parallel.js';
import { startPrivateDocker } from '../../scripts/private-docker.js';
import { deleteStore } from '../../scripts/scratch-stores.js';

/** One Docker engine and one folder for all stores. GILT_TEST_CACHE keeps the step cache between runs. */
export default async function setup({ provide }) {
  const root = await mkdtemp('/var/tmp/gilt-test-');
  await cp(packageFile('test/fixtures'), join(root, 'fixtures'), { recursive: true });
  const docker = await startPrivateDocker();
  provide('root', root);
  provide('cache', process.env.GILT_TEST_CACHE ?? join(root, 'cache'));
  provide('docker', docker.address);
  return async () => {
    await using _docker = docker;
    const stores = (await readdir(root)).filter((entry) => entry.startsWith('store'));
    // Most of this is waiting for services to end.
    await mapParallel(stores, 8, (name) => deleteStore(join(root, name)));
    await rm(root, { recursive: true, force: true });
  };
}
