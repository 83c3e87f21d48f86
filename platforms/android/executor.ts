import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import type { Build } from '../../builders/build.js';
import type { FilesOperation } from '../../builders/operations.js';
import { type Executor, keyOfStack } from '../../builders/step-runner.js';
import { randomId } from '../../host/files.js';
import type { Machine } from '../../machine/machine.js';
import type { HashedFile } from '../../registry/digest.js';
import { mergeLayers } from '../qemu/merge.js';
import type { AvdSpec } from './avd.js';
import { copyChanges, shutDown } from './disks.js';
import type { RunningEmulator } from './driver.js';
import { AndroidDriver } from './driver.js';

/**
 * Makes one QCOW2 layer of the data partition for each operation. A command ends with a shutdown, so that its layer has
 * all that Android kept in memory. Files need none, and share a boot with the step after them.
 */
export class AvdExecutor implements Executor, AsyncDisposable {
  readonly format = 'avd-1';
  readonly endsProcesses = true;
  readonly #build: Build;
  readonly #spec: Omit<AvdSpec, 'files'>;
  #folder: string | undefined;
  /** The machine, and the key of the stack that its disk equals. */
  #session: (RunningEmulator & { on: string }) | undefined;

  constructor(build: Build, spec: Omit<AvdSpec, 'files'>) {
    this.#build = build;
    this.#spec = spec;
  }

  async run(stack: HashedFile[], work: (machine: Machine) => Promise<void>): Promise<HashedFile> {
    await this.inspect(stack, work);
    await shutDown(await this.boot(stack), this.#build);
    const layer = await this.#capture(stack);
    await this[Symbol.asyncDispose]();
    return layer;
  }

  async inspect<T>(stack: HashedFile[], work: (machine: Machine) => Promise<T>): Promise<T> {
    const { machine, emulator } = await this.boot(stack);
    try {
      return await work(machine);
    } catch (error) {
      await this.#build.keepFailed?.(emulator.folder, { medium: 'avd', files: stack, extras: this.#spec.extras });
      throw error;
    }
  }

  async add(stack: HashedFile[], { files, user, timeoutMs }: FilesOperation): Promise<HashedFile> {
    const { signal } = this.#build;
    await this.inspect(stack, (machine) => machine.system.putFiles(machine, files, user, { timeoutMs, signal }));
    const layer = await this.#capture(stack);
    this.#session = { ...(await this.boot(stack)), on: keyOfStack([...stack, layer]) };
    return layer;
  }

  reboot(stack: HashedFile[]): Promise<HashedFile> {
    return this.run(stack, async () => {});
  }

  async boot(files: HashedFile[]): Promise<RunningEmulator> {
    const on = keyOfStack(files);
    if (this.#session?.on === on) return this.#session;
    await this[Symbol.asyncDispose]();
    const build = this.#build;
    this.#folder = join(build.folder, randomId());
    build.onProgress?.({ type: 'output', line: 'Booting Android' });
    this.#session = {
      ...(await build.drivers.get(AndroidDriver).boot(this.#folder, { ...this.#spec, files }, build)),
      on,
    };
    return this.#session;
  }

  async [Symbol.asyncDispose](): Promise<void> {
    const folder = this.#folder;
    this.#folder = this.#session = undefined;
    if (!folder) return;
    await this.#build.drivers.get(AndroidDriver).destroy(folder);
    await rm(folder, { recursive: true, force: true });
  }

  async #capture(stack: HashedFile[]): Promise<HashedFile> {
    const { data } = await copyChanges(await this.boot(stack), this.#build);
    const chain = [...stack.map(({ path }) => path), ...data];
    return mergeLayers(chain, stack, this.#spec.settings.resources.disk, this.#build);
  }
}
