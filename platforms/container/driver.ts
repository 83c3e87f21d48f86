import type Docker from 'dockerode';
import { GiltError } from '../../host/errors.js';
import { randomId } from '../../host/files.js';
import type { Host } from '../../host/host.js';
import type { CallOptions } from '../../host/progress.js';
import { notify } from '../../host/progress.js';
import { poll } from '../../host/waiting.js';
import {
  CONTAINER_HOSTNAME,
  type Driver,
  type MachineRecord,
  type MachineSpec,
  readMachineRecord,
  writeMachineRecord,
} from '../../machine/driver.js';
import { Machine, type MachineSettings } from '../../machine/machine.js';
import { makeReady } from '../../machine/readiness.js';
import { shell } from '../../machine/transport.js';
import type { HashedFile } from '../../registry/digest.js';
import { envList, INIT_PATH } from '../../registry/golden.js';
import { isStandalone, STANDALONE } from '../../registry/settings.js';
import { Engine, ifFound, statusOf } from './engine.js';
import { ensureNetwork, taskHostConfig } from './host-config.js';
import { containerName, ensureImage, STORE_LABEL } from './images.js';
import { LINUX } from './linux-system.js';
import { ContainerTransport } from './transport.js';

interface ContainerRecord extends MachineRecord {
  /** A later command may find another engine first. */
  engine: string;
}

/** Reaps orphans, and outlives the `kill -1` that ends a build step. */
const IDLE_INIT = ['/bin/sh', '-c', 'while :; do sleep 86400 & wait; done'];
const HELD_MARK = '/dev/gilt-held';
/** Becomes the golden's init on SIGUSR1. */
const HELD_INIT = [
  '/bin/sh',
  '-c',
  `trap 'kill $!; exec ${INIT_PATH}' USR1; while :; do /bin/sleep 86400 & : >${HELD_MARK}; wait; done`,
];

export class ContainerDriver implements Driver {
  readonly #host: Host;
  readonly #engines = new Map<string, Engine>();
  #current: Engine | undefined;

  constructor(host: Host) {
    this.#host = host;
  }

  async prepare(spec: MachineSpec, call: CallOptions): Promise<void> {
    const engine = await this.engine(call);
    if (!(await taskHostConfig(engine, spec)).Memory) {
      notify(call, 'This engine cannot limit memory here, so the container has no limit.');
    }
    await ensureImage(this.#host, engine, spec.files, call.signal);
  }

  async start(folder: string, spec: MachineSpec, call: CallOptions): Promise<Machine> {
    const machine =
      (await this.#release(folder, spec.settings)) ??
      (await this.#runTask(folder, spec, firstProcess(spec.settings), call));
    await makeReady(machine, spec.settings, call);
    return machine;
  }

  async stage(folder: string, spec: MachineSpec): Promise<void> {
    // Only gilt's own init can be held back.
    if (spec.settings.entrypoint) return;
    const machine = await this.#runTask(folder, spec, { Entrypoint: HELD_INIT }, {});
    // A first process ignores a signal that comes before its handler is set.
    const wait = shell(`until rm ${HELD_MARK} 2>/dev/null; do sleep 0.01; done`);
    await machine.mustRun('Staging a container', wait, {
      user: 'root',
      env: { PATH: '/usr/bin:/bin' },
      timeoutMs: 30_000,
    });
  }

  /**
   * A machine for build steps: no services, no limits, and the host's network, where its mirrors and proxies are.
   * With `beside`, it runs on the engine of the machine in that folder.
   */
  async startForBuild(
    folder: string,
    layers: HashedFile[],
    settings: MachineSettings,
    call: CallOptions,
    beside?: string,
  ): Promise<Machine> {
    const engine = (beside && (await this.#find(beside))?.engine) || (await this.engine(call));
    return this.#run(engine, folder, layers, settings, { Entrypoint: IDLE_INIT }, { NetworkMode: 'host' }, call);
  }

  /** Attaches, after starting the container again if it has stopped. Its files are as it left them. */
  async revive(folder: string, settings: MachineSettings): Promise<Machine> {
    const [machine, found] = await Promise.all([this.attach(folder, settings), this.#find(folder)]);
    if ((await machine.status()) !== 'running')
      await found?.engine.request('start the container again', (docker) => docker.getContainer(found.name).start());
    return machine;
  }

  async attach(folder: string, settings: MachineSettings): Promise<Machine> {
    const found = await this.#find(folder);
    if (!found) throw new GiltError('machine-died', `There is no machine in ${folder}`);
    return new Machine(new ContainerTransport(found.engine, found.name), settings, LINUX);
  }

  async location(): Promise<string> {
    return (await this.engine({})).address;
  }

  async pause(folder: string): Promise<void> {
    // A rootless engine can do this only with cgroups of its own.
    await this.#ask(folder, 'pause').catch(() => {});
  }

  async resume(folder: string): Promise<void> {
    await this.#ask(folder, 'unpause').catch(async (error) => {
      if ((await this.#stateOf(folder)) !== 'running') throw error;
    });
  }

  async isAlive(folder: string): Promise<boolean> {
    return ['running', 'paused'].includes((await this.#stateOf(folder)) ?? '');
  }

  async halt(folder: string): Promise<void> {
    // Killing unmounts the container's layer, which first writes all of its data to disk. Freezing does not.
    await this.#ask(folder, 'pause').catch(() => this.destroy(folder));
  }

  async destroy(folder: string): Promise<void> {
    const found = await this.#find(folder);
    if (!found) return;
    await poll({ what: 'the container to be removed', timeoutMs: 120_000 }, () =>
      found.engine.request('remove the container', (docker) =>
        ifFound(docker.getContainer(found.name).remove({ force: true, v: true })).then(
          () => true,
          (error) => {
            // Someone else is removing it.
            if (statusOf(error) !== 409) throw error;
            return false;
          },
        ),
      ),
    );
  }

  /** The engine that new containers run on. */
  async engine({ onProgress }: CallOptions): Promise<Engine> {
    this.#current ??= await Engine.find(this.#host, onProgress);
    return this.#current;
  }

  async #ask(folder: string, action: 'pause' | 'unpause'): Promise<void> {
    const found = await this.#find(folder);
    if (!found) throw new GiltError('machine-died', `There is no machine in ${folder}`);
    await found.engine.request(`${action} the container`, (docker) => docker.getContainer(found.name)[action]());
  }

  async #stateOf(folder: string): Promise<string | undefined> {
    const found = await this.#find(folder);
    const inspected = await found?.engine.request('inspect the container', (docker) =>
      ifFound(docker.getContainer(found.name).inspect()),
    );
    return inspected?.State.Status;
  }

  /** Lets a staged container go on. Nothing when there is none, or when it has not survived its wait. */
  async #release(folder: string, settings: MachineSettings): Promise<Machine | undefined> {
    const found = await this.#find(folder);
    if (!found) return undefined;
    try {
      await found.engine.request('release the container', (docker) =>
        docker.getContainer(found.name).kill({ signal: 'SIGUSR1' }),
      );
      return await this.attach(folder, settings);
    } catch {
      // If its engine is gone, so is the container.
      await this.destroy(folder).catch(() => {});
      return undefined;
    }
  }

  async #runTask(
    folder: string,
    spec: MachineSpec,
    init: Docker.ContainerCreateOptions,
    call: CallOptions,
  ): Promise<Machine> {
    const engine = await this.engine(call);
    const config = await taskHostConfig(engine, spec);
    await ensureNetwork(this.#host, engine, config);
    const env = { ...spec.settings.env, ...(isStandalone(spec.settings) && { [STANDALONE.warmedByHost]: '1' }) };
    const options = { ...init, Env: envList(env) };
    return this.#run(engine, folder, spec.files, spec.settings, options, config, call).catch((error) => {
      if (spec.gpus === undefined || !(error instanceof GiltError)) throw error;
      const hint = "--gpus needs NVIDIA's container toolkit, and for Podman its CDI file (nvidia-ctk cdi generate).";
      throw new GiltError(error.code, error.message, { hint, cause: error });
    });
  }

  async #run(
    engine: Engine,
    folder: string,
    layers: HashedFile[],
    settings: MachineSettings,
    init: Docker.ContainerCreateOptions,
    config: Docker.HostConfig,
    call: CallOptions,
  ): Promise<Machine> {
    const record: ContainerRecord = { version: 1, driver: 'container', id: randomId(), engine: engine.address };
    await writeMachineRecord(folder, record);
    const name = containerName(record.id);
    const options = {
      name,
      Env: envList(settings.env),
      ...init,
      Hostname: CONTAINER_HOSTNAME,
      Labels: { [STORE_LABEL]: this.#host.paths.storeId },
      // Nothing in it is worth a clean shutdown.
      StopSignal: 'SIGKILL',
      HostConfig: { ...config, ExtraHosts: [`${CONTAINER_HOSTNAME}:127.0.1.1`] },
    };
    const create = async (): Promise<Docker.Container> => {
      const Image = await ensureImage(this.#host, engine, layers, call.signal);
      return engine.request('start a container', (docker) => docker.createContainer({ ...options, Image }));
    };
    // The image may have been pruned since it was looked for.
    const container = await create().catch((error) =>
      statusOf(error.cause) === 404 ? create() : Promise.reject(error),
    );
    await engine.request('start a container', () => container.start());
    return new Machine(new ContainerTransport(engine, name), settings, LINUX);
  }

  async #find(folder: string): Promise<{ engine: Engine; name: string } | undefined> {
    const record = await readMachineRecord<ContainerRecord>(folder);
    if (!record) return undefined;
    const engine = this.#engines.get(record.engine) ?? new Engine(this.#host, record.engine);
    this.#engines.set(record.engine, engine);
    return { engine, name: containerName(record.id) };
  }
}

function firstProcess({ entrypoint }: MachineSpec['settings']): Docker.ContainerCreateOptions {
  if (!entrypoint) return { Entrypoint: [INIT_PATH] };
  const { argv, user, folder } = entrypoint;
  // Many images start a shell, which lives for as long as its input is open.
  return {
    Entrypoint: argv.length > 0 ? argv : IDLE_INIT,
    User: user,
    WorkingDir: folder,
    OpenStdin: true,
    Tty: false,
  };
}
