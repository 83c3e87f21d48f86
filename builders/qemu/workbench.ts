import { copyFile } from 'node:fs/promises';
import { join } from 'node:path';
import { randomId } from '../../host/files.js';
import { poll } from '../../host/waiting.js';
import type { Machine } from '../../overlays/machine.js';
import { type Adoption, TOP_NODE, writableNode } from '../../overlays/qemu/command-line.js';
import { createLayer, topName } from '../../overlays/qemu/disks.js';
import { type RunningVm, TASK_DISK } from '../../overlays/qemu/driver.js';
import { guestScript, shell } from '../../overlays/transport.js';
import { type HashedFile, hashFile, hexOf } from '../../registry/digest.js';
import type { Settings } from '../../registry/settings.js';
import type { Build } from '../build.js';
import { holdStill } from '../hold-still.js';
import { type FilesOperation, ROOT_SETTINGS, STEP_TIMEOUT_MS } from '../operations.js';
import { useMirror } from '../packages/mirrors.js';
import type { Workbench } from '../step-runner.js';

interface Session extends RunningVm {
  folder: string;
  /** The layer that the guest writes to, and the digest of the one below it. */
  top: { node: string; file: string; parent: string };
}

/** Makes one QCOW2 layer for each operation, inside a VM. One boot serves all steps that are not cached. */
export class VmWorkbench implements Workbench, AsyncDisposable {
  readonly format: string;
  readonly #build: Build;
  readonly #settings: Settings;
  #session: Session | undefined;
  #folder: string | undefined;

  constructor(build: Build, settings: Settings) {
    this.#build = build;
    this.#settings = { ...settings, ...ROOT_SETTINGS, display: undefined };
    this.format = `qcow2-2 of ${settings.resources.disk} bytes`;
  }

  async run(stack: HashedFile[], work: (machine: Machine) => Promise<void>): Promise<HashedFile> {
    await this.inspect(stack, work);
    return this.#capture(this.#session as Session);
  }

  async inspect<T>(stack: HashedFile[], work: (machine: Machine) => Promise<T>): Promise<T> {
    const { machine, folder } = await this.boot(stack);
    return work(machine).catch(async (error) => {
      await this.#build.keepFailed?.(folder, { medium: 'disks', files: stack });
      throw error;
    });
  }

  add(stack: HashedFile[], { files, user, timeoutMs }: FilesOperation): Promise<HashedFile> {
    const options = { timeoutMs, signal: this.#build.signal };
    const dated = files.map((file) => ({ ...file, mtime: new Date(this.#build.epoch * 1000) }));
    return this.run(stack, (machine) => machine.system.putFiles(machine, dated, user, options));
  }

  /** Shuts the guest down cleanly. The next step boots it. */
  async reboot(stack: HashedFile[], timeoutMs: number): Promise<HashedFile> {
    const { signal } = this.#build;
    const { machine, vm, top } = await this.boot(stack);
    // The guest may be gone before it can answer.
    await machine.exec(['systemctl', 'poweroff'], { timeoutMs, signal }).catch(() => {});
    await poll({ what: 'the guest to shut down', timeoutMs, signal }, async () => !vm.isRunning);
    const layer = await this.#copy(top.file);
    await this[Symbol.asyncDispose]();
    return layer;
  }

  async boot(stack: HashedFile[], adoption?: Adoption): Promise<Session> {
    const parent = topName(stack);
    if (this.#session?.top.parent === parent) return this.#session;
    await this[Symbol.asyncDispose]();
    const build = this.#build;
    const folder = join(build.folder, randomId());
    this.#folder = folder;
    build.onProgress?.({ type: 'output', line: 'Booting the machine to run the steps in it' });
    const spec = { files: stack, settings: this.#settings, network: 'nat', emulate: build.emulate } as const;
    const running = await (await build.drivers.qemu()).startForBuild(folder, spec, build, adoption);
    await useMirror(running.machine, build);
    this.#session = { ...running, folder, top: { node: TOP_NODE, file: join(folder, TASK_DISK), parent } };
    return this.#session;
  }

  async [Symbol.asyncDispose](): Promise<void> {
    if (this.#folder) await (await this.#build.drivers.qemu()).destroy(this.#folder);
    this.#session = this.#folder = undefined;
  }

  /** Takes the writable layer away from under the running guest, and gives it a new one. */
  async #capture(session: Session): Promise<HashedFile> {
    const { machine, vm, folder, top } = session;
    const options = { timeoutMs: STEP_TIMEOUT_MS, signal: this.#build.signal };
    await machine.mustRun('Clearing up', shell(guestScript('before-capture.sh'), `${this.#build.epoch}`), options);
    return holdStill(machine, 'disks', async () => {
      using qmp = await vm.qmp();
      await qmp.flush();
      const layer = await this.#copy(top.file);
      // QEMU opens the old layer again by its name, so the new one needs another.
      const node = `top-${randomId()}`;
      session.top = { node, file: join(folder, node), parent: hexOf(layer.digest) };
      await createLayer(this.#build.host, session.top.file, session.top.parent, this.#settings.resources.disk);
      await qmp.execute('blockdev-add', writableNode(node, session.top.file, null));
      await qmp.execute('blockdev-snapshot', { node: top.node, overlay: node });
      return layer;
    });
  }

  async #copy(file: string): Promise<HashedFile> {
    const copy = join(this.#build.folder, randomId());
    await copyFile(file, copy);
    return hashFile(copy);
  }
}
