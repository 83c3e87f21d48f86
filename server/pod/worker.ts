import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Context } from '../../api/context.js';
import { cachedGolden } from '../../api/node-cache.js';
import { PLATFORMS } from '../../api/platforms.js';
import { checkVersion, parseJson } from '../../host/documents.js';
import { GiltError } from '../../host/errors.js';
import { randomId } from '../../host/files.js';
import type { CallOptions } from '../../host/progress.js';
import type { Driver, MachineSpec } from '../../overlays/driver.js';
import { type Assignment, WORKER_FOLDERS } from '../../overlays/kubernetes/assignment.js';
import { specOf } from '../../overlays/parts.js';
import type { Instance } from '../gateway/subject.js';
import { givenToken } from '../http/guard.js';
import type { Resident } from './calls.js';
import { serveResident } from './serve.js';

/** Freeing a machine would slow the first commands in the one that replaced it. */
const FREE_DELAY_MS = 1500;

/** Runs the VM that this pod was given, and serves it. The pod's end is the VM's. */
export async function serveWorker(env: NodeJS.ProcessEnv, call: Required<CallOptions>): Promise<void> {
  const token = givenToken(env);
  if (!env.GILT_ASSIGNMENT || !token) {
    throw new GiltError('usage', 'A worker needs GILT_ASSIGNMENT and GILT_TOKEN', {
      hint: 'gilt sets them when you run: gilt overlay start REFERENCE --on kubernetes',
    });
  }
  const what = 'GILT_ASSIGNMENT';
  const assignment = checkVersion(parseJson<Assignment>(env.GILT_ASSIGNMENT, what), 1, what);
  const folders = ['data', 'state', 'cache'].map((name) => [
    `XDG_${name.toUpperCase()}_HOME`,
    join(WORKER_FOLDERS.cache, name),
  ]);
  // passt wants namespaces of its own, which an unprivileged pod may not make.
  const context = new Context({ ...env, ...Object.fromEntries(folders), GILT_VM_NETWORK: 'slirp' });
  using lease = context.store.lease();
  const golden = await cachedGolden(context, assignment, lease, call);
  const [driver, spec] = [await context.drivers.qemu(), specOf(context.store, golden, assignment)];

  const notices: string[] = [];
  await driver.prepare(spec, {
    ...call,
    onProgress(event) {
      if (event.type === 'notice') notices.push(event.message);
      call.onProgress(event);
    },
  });
  const vm = new WorkerVm(driver, spec, call);
  await vm.reset();
  const resident: Resident = {
    id: env.GILT_OVERLAY ?? '',
    image: env.GILT_IMAGE ?? assignment.reference,
    osType: PLATFORMS[golden.platform].os_type,
    notices,
    current: () => vm.current(),
    isHealthy: () => vm.isHealthy(),
    reset: () => vm.reset(),
  };
  const onListening = (): void => call.onProgress({ type: 'notice', message: 'The machine is ready.' });
  await serveResident(resident, { token, signal: call.signal, onListening });
}

/** Its machines are in the pod's own folder, and not the store's, since other pods could not see their processes. */
class WorkerVm {
  readonly #driver: Driver;
  readonly #spec: MachineSpec;
  readonly #call: CallOptions;
  #instance: Promise<Instance> | undefined;
  #folder: string | undefined;
  #resets = 0;

  constructor(driver: Driver, spec: MachineSpec, call: CallOptions) {
    this.#driver = driver;
    this.#spec = spec;
    this.#call = call;
  }

  current(): Promise<Instance> {
    return this.#instance as Promise<Instance>;
  }

  async isHealthy(): Promise<boolean> {
    return this.#resets > 0 || (this.#folder !== undefined && this.#driver.isAlive(this.#folder));
  }

  /** Resets that come together run in turn. */
  async reset(): Promise<void> {
    const replace = (): Promise<Instance> => this.#replace();
    this.#resets++;
    this.#instance = Promise.resolve(this.#instance).then(replace, replace);
    await this.#instance.finally(() => this.#resets--);
  }

  async #replace(): Promise<Instance> {
    const [old, id] = [this.#folder, randomId()];
    const folder = join(WORKER_FOLDERS.scratch, `machine-${id}`);
    this.#folder = folder;
    if (old) await this.#driver.halt(old);
    try {
      const machine = await this.#driver.start(folder, this.#spec, this.#call);
      const takesCommands = async (): Promise<boolean> => this.#spec.settings.control !== 'none';
      return { id, folder, machine: async () => machine, takesCommands };
    } catch (error) {
      await this.#driver.destroy(folder);
      throw error;
    } finally {
      if (old) this.#free(old).catch(() => {});
    }
  }

  async #free(folder: string): Promise<void> {
    await sleep(FREE_DELAY_MS);
    await this.#driver.destroy(folder);
    await rm(folder, { recursive: true, force: true });
  }
}
