import { execa } from 'execa';
import { randomId } from '../host/files.js';
import { Gilt } from '../index.js';
import type { Network } from '../machine/driver.js';
import { type Context, openContext } from '../overlays/context.js';
import { ContainerDriver } from '../platforms/container/driver.js';
import { OWN_PODMAN } from '../platforms/container/engine.js';
import { imageTag } from '../platforms/container/images.js';
import { podmanSocket } from '../platforms/container/podman-service.js';
import { envList, INIT_PATH } from '../registry/golden.js';
import { type Comparison, ROUNDS, type Sample, time, timeResets } from './measure.js';

const IMAGE = 'linux-docker';

export async function benchContainer(engine: string, env: Record<string, string>): Promise<Comparison[]> {
  const { small, large } = await timeResets(await Gilt.open({ env }), IMAGE, { standby: true });
  const plain = await timePlainDocker(openContext({ ...process.env, ...env }), IMAGE, 'nat', ROUNDS);
  return [
    {
      measure: `${engine} reset, against docker rm -f and docker run`,
      unit: 'ms',
      gilt: small,
      baseline: plain,
      limit: 1,
    },
    {
      measure: `${engine} reset after writing 1 GiB, against after nothing`,
      unit: 'ms',
      gilt: large,
      baseline: small,
      limit: 1.5,
    },
  ];
}

/** The docker command on the same engine and image, until the image's own `ready` and `warm` commands have ended. */
export async function timePlainDocker(
  { host, store, drivers }: Context,
  image: string,
  network: Network,
  rounds: number,
): Promise<Sample> {
  const golden = await store.find(image);
  if (!golden) throw new Error(`${image} is not built`);
  const engine = await drivers.get(ContainerDriver).engine();
  // Also wakes gilt's Podman service.
  await engine.facts();
  const isPodman = engine.address === OWN_PODMAN;
  const docker = (...args: string[]): Promise<unknown> =>
    execa('docker', args, {
      env: { DOCKER_HOST: isPodman ? `unix://${podmanSocket(host)}` : engine.address },
      timeout: 120_000,
    });
  const { env, user, ready = 'true', warm, resources } = golden.settings;
  const name = `gilt-bench-${randomId()}`;
  const options = [
    ...envList(env).flatMap((pair) => ['--env', pair]),
    ...['--shm-size', `${resources.memory / 2}`],
    ...(network === 'none' ? ['--network', 'none'] : isPodman ? ['--network', 'slirp4netns'] : []),
  ];
  const run = async (): Promise<void> => {
    await docker(
      'run',
      '--detach',
      '--name',
      name,
      '--stop-signal',
      'KILL',
      ...options,
      imageTag(host, store.filesOf(golden)),
      INIT_PATH,
    );
    for (const command of [ready, ...warm]) await docker('exec', '--user', user, name, 'sh', '-ec', `cd; ${command}`);
  };
  const remove = (): Promise<unknown> => docker('rm', '--force', name);
  try {
    await run();
    return await time(
      'docker rm -f and docker run',
      rounds,
      () => remove().then(run),
      () => docker('exec', name, 'touch', '/var/tmp/task'),
    );
  } finally {
    await remove();
  }
}
