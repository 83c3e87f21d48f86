import { execa } from 'execa';
import { randomId } from '../host/files.js';
import type { Network } from '../machine/driver.js';
import type { Context } from '../overlays/context.js';
import { ContainerDriver } from '../platforms/container/driver.js';
import { OWN_PODMAN } from '../platforms/container/engine.js';
import { ensureImage } from '../platforms/container/images.js';
import { podmanSocket } from '../platforms/container/podman-service.js';
import { envList, INIT_PATH } from '../registry/golden.js';
import { type Sample, time } from './measure.js';

/** One container at a time, through the docker command alone. */
export interface PlainDocker extends AsyncDisposable {
  /** `docker rm -f` and `docker run`, until the image's own `ready` and `warm` commands have ended. */
  replace(): Promise<void>;
  /** As the image's user. */
  exec(script: string): Promise<unknown>;
}

/** On the same engine and image as gilt. */
export async function plainDocker(
  { host, store, drivers }: Context,
  image: string,
  network: Network,
): Promise<PlainDocker> {
  const golden = await store.find(image);
  if (!golden) throw new Error(`${image} is not built`);
  const engine = await drivers.get(ContainerDriver).engine();
  // Also wakes gilt's Podman service.
  const tag = await ensureImage(host, engine, store.filesOf(golden));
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
  const exec = (script: string): Promise<unknown> => docker('exec', '--user', user, name, 'sh', '-ec', `cd; ${script}`);
  let exists = false;
  const remove = async (): Promise<void> => void (exists && (await docker('rm', '--force', name)));
  return {
    exec,
    async replace() {
      await remove();
      await docker('run', '--detach', '--name', name, '--stop-signal', 'KILL', ...options, tag, INIT_PATH);
      exists = true;
      for (const command of [ready, ...warm]) await exec(command);
    },
    [Symbol.asyncDispose]: remove,
  };
}

export async function timePlainDocker(
  context: Context,
  image: string,
  network: Network,
  rounds: number,
): Promise<Sample> {
  await using docker = await plainDocker(context, image, network);
  await docker.replace();
  return await time('docker rm -f and docker run', rounds, docker.replace, () => docker.exec('touch /var/tmp/task'));
}
