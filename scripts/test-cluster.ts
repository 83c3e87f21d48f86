// Builds the images for test/cluster/ here, where the package mirror can be reached, and runs it beside a private cluster.
import { mkdtemp, readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { execa } from 'execa';
import { abortOnInterrupt } from '../cli/exit.js';
import { plainProgress } from '../cli/progress.js';
import { packageFile } from '../host/package-files.js';
import { Gilt } from '../index.js';
import { deleteStore, stopServices, storeEnv } from './scratch-stores.js';

const folder = await mkdtemp('/var/tmp/gilt-test-');
const cache = process.env.GILT_TEST_CACHE;
const env = { ...storeEnv(folder), ...(cache && { XDG_CACHE_HOME: cache }), GILT_ENGINE: 'podman' };
const call = { onProgress: plainProgress, signal: abortOnInterrupt() };
try {
  const { images } = await Gilt.open({ env });
  const hello = await readFile(packageFile('test/recipes/fixtures/hello.yaml'), 'utf8');
  const build = async (name: string, platform: string, more: string): Promise<void> => {
    await writeFile(join(folder, `${name}.yaml`), hello.replace(/^test:.*/ms, more));
    await images.create(join(folder, `${name}.yaml`), { ...call, name, platform, warm: false });
  };
  await images.create('kubernetes-worker', call);
  await build('plain', 'linux-docker', '');
  await build('container', 'linux-docker', 'display:\ninclude: standalone\n');
  await build('vm', 'linux-qemu', 'display:\n');
  await stopServices(env);

  const vitest = [packageFile('node_modules/.bin/vitest'), 'run', '--config', 'test/cluster/vitest.config.ts'];
  const script = [packageFile('scripts/private-cluster.sh'), ...vitest, ...process.argv.slice(2)];
  process.exitCode = (await execa('sh', script, { env, stdio: 'inherit', reject: false })).exitCode ?? 1;
} finally {
  await deleteStore(folder);
}
