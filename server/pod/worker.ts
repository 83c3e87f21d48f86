import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { TRIM_INTERVAL_MS, trimLogs } from '../../host/capped-logs.js';
import { checkVersion, parseJson } from '../../host/documents.js';
import { GiltError } from '../../host/errors.js';
import { randomId } from '../../host/files.js';
import type { CallOptions } from '../../host/progress.js';
import { notify } from '../../host/progress.js';
import type { Driver, MachineSpec } from '../../machine/driver.js';
import type { MachineRef } from '../../machine/machine.js';
import { openContext } from '../../overlays/context.js';
import { blueprintOf } from '../../overlays/goldens.js';
import { type Assignment, WORKER_FOLDERS } from '../../overlays/kubernetes/assignment.js';
import { givenToken } from '../http/guard.js';
import type { PodOverlay } from './calls.js';
import { cachedGolden } from './node-cache.js';
import { servePod } from './serve.js';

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
  const context = openContext({ ...env, ...Object.fromEntries(folders), GILT_VM_NETWORK: 'slirp' });
  using lease = context.store.lease();
  const golden = await cachedGolden(context, assignment, lease, call);
  const { driver, spec } = await blueprintOf(context, golden, assignment);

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
  setInterval(() => vm.trimLogs().catch(() => {}), TRIM_INTERVAL_MS).unref();
  const overlay: PodOverlay = {
    id: env.GILT_OVERLAY ?? '',
    image: env.GILT_IMAGE ?? assignment.reference,
    platform: golden.platform,
    notices,
    current: () => vm.current(),
    isHealthy: () => vm.isHealthy(),
    reset: () => vm.reset(),
  };
  const onListening = (): void => notify(call, 'The machine is ready.');
  await servePod(overlay, { token, signal: call.signal, onListening });
}

/** Its machines are in the pod's own folder, and not the store's, since other pods could not see their processes. */
class WorkerVm {
  readonly #driver: Driver;
  readonly #spec: MachineSpec;
  readonly #call: CallOptions;
  #current: Promise<MachineRef> | undefined;
  #folder: string | undefined;
  #resets = 0;

  constructor(driver: Driver, spec: MachineSpec, call: CallOptions) {
    this.#driver = driver;
    this.#spec = spec;
    this.#call = call;
  }

  current(): Promise<MachineRef> {
    return this.#current as Promise<MachineRef>;
  }

  async isHealthy(): Promise<boolean> {
    return this.#resets > 0 || (this.#folder !== undefined && this.#driver.isAlive(this.#folder));
  }

  /** Resets that come together run in turn. */
  async reset(): Promise<void> {
    const next = Promise.resolve(this.#current).then(
      (old) => this.#replace(old),
      () => this.#replace(undefined),
    );
    const before = this.#current;
    this.#resets++;
    // After a failure the machine from before goes on.
    this.#current = next.catch((error) => before ?? Promise.reject(error));
    this.#current.catch(() => {});
    await next.finally(() => this.#resets--);
  }

  async trimLogs(): Promise<void> {
    if (this.#folder) await trimLogs(this.#folder);
  }

  async #replace(old: MachineRef | undefined): Promise<MachineRef> {
    const id = randomId();
    const folder = join(WORKER_FOLDERS.scratch, `machine-${id}`);
    if (old) await this.#driver.halt(old.folder);
    try {
      const machine = await this.#driver.start(folder, this.#spec, this.#call);
      this.#folder = folder;
      if (old) this.#free(old.folder).catch(() => {});
      return { id, folder, attach: async () => machine };
    } catch (error) {
      if (old) await this.#driver.unhalt?.(old.folder);
      this.#free(folder).catch(() => {});
      throw error;
    }
  }

  async #free(folder: string): Promise<void> {
    await sleep(FREE_DELAY_MS);
    await this.#driver.destroy(folder);
    await rm(folder, { recursive: true, force: true });
  }
}
