import { copyFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { Build, Workspace } from '../../builders/build.js';
import type { RunningOverlay } from '../../builders/builder.js';
import type { FilesOperation } from '../../builders/operations.js';
import type { Plan } from '../../builders/plan.js';
import type { Executor } from '../../builders/step-runner.js';
import { ALLOW_BUILD } from '../../host/allow-list.js';
import { randomId } from '../../host/files.js';
import { poll } from '../../host/waiting.js';
import type { DriverClass } from '../../machine/driver.js';
import type { Machine } from '../../machine/machine.js';
import { type HashedFile, hashFile, hexOf } from '../../registry/digest.js';
import type { Extras } from '../../registry/golden.js';
import type { Settings } from '../../registry/settings.js';
import { type AgentInstaller, TOP_NODE, writableNode } from './command-line.js';
import { createLayer, setParent, topName } from './disks.js';
import { type QemuDriver, type RunningVm, TASK_DISK } from './driver.js';

/** What building in a VM takes from its operating system. */
export interface Routines {
  driver: DriverClass<QemuDriver>;
  /** The settings that the steps run with, where they are not the golden's. */
  forSteps?(settings: Settings): Settings;
  afterBoot?(machine: Machine, build: Build): Promise<void>;
  beforeCapture?(machine: Machine, build: Build): Promise<void>;
  /** Does `work`, which must be quick, while the guest's file systems are flushed and frozen. */
  holdDisks(running: RunningVm, work: () => Promise<void>): Promise<void>;
  /** The same, with what belongs to this one machine out of the way meanwhile. */
  holdForCommit?(running: RunningVm, work: () => Promise<void>): Promise<void>;
  beforeCommit?(machine: Machine, signal?: AbortSignal): Promise<void>;
  /** Asks the guest to power off. */
  shutDown(running: RunningVm, deadline: { timeoutMs: number; signal?: AbortSignal }): Promise<unknown>;
}

interface Session extends RunningVm {
  folder: string;
  /** The layer that the guest writes to, and the digest of the one below it. */
  top: { node: string; file: string; parent: string };
}

/** Makes one QCOW2 layer for each operation, inside a VM. One boot serves all steps that are not cached. */
export class VmExecutor implements Executor, AsyncDisposable {
  readonly format: string;
  readonly #build: Build;
  readonly #settings: Settings;
  readonly #extras: Extras;
  readonly #routines: Routines;
  #session: Session | undefined;
  #folder: string | undefined;

  constructor(build: Build, { settings, base }: Plan, routines: Routines) {
    this.#build = build;
    this.#settings = routines.forSteps?.(settings) ?? settings;
    this.#extras = base.extras ?? {};
    this.#routines = routines;
    this.format = `qcow2-2 of ${settings.resources.disk} bytes`;
  }

  async run(stack: HashedFile[], work: (machine: Machine) => Promise<void>): Promise<HashedFile> {
    await this.inspect(stack, work);
    return this.#capture(this.#session as Session);
  }

  async inspect<T>(stack: HashedFile[], work: (machine: Machine) => Promise<T>): Promise<T> {
    const { machine, folder } = await this.boot(stack);
    return work(machine).catch(async (error) => {
      await this.#build.keepFailed?.(folder, { medium: 'disks', files: stack, extras: this.#extras });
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
    const session = await this.boot(stack);
    await this.#routines.shutDown(session, { timeoutMs, signal });
    await poll({ what: 'the guest to shut down', timeoutMs, signal }, async () => !session.vm.isRunning);
    const layer = await this.#copy(session.top);
    await this[Symbol.asyncDispose]();
    return layer;
  }

  async boot(stack: HashedFile[], adoption?: AgentInstaller): Promise<Session> {
    const parent = topName(stack);
    if (this.#session?.top.parent === parent) return this.#session;
    await this[Symbol.asyncDispose]();
    const build = this.#build;
    const folder = join(build.folder, randomId());
    this.#folder = folder;
    build.onProgress?.({ type: 'output', line: 'Booting the machine to run the steps in it' });
    const spec = {
      files: stack,
      extras: this.#extras,
      settings: this.#settings,
      network: 'nat',
      allow: ALLOW_BUILD,
      emulate: build.emulate,
    } as const;
    const running = await build.drivers.get(this.#routines.driver).startForBuild(folder, spec, build, adoption);
    await this.#routines.afterBoot?.(running.machine, build);
    this.#session = { ...running, folder, top: { node: TOP_NODE, file: join(folder, TASK_DISK), parent } };
    return this.#session;
  }

  async [Symbol.asyncDispose](): Promise<void> {
    if (this.#folder) await this.#build.drivers.get(this.#routines.driver).destroy(this.#folder);
    this.#session = this.#folder = undefined;
  }

  /** Takes the writable layer away from under the running guest, and gives it a new one. */
  async #capture(session: Session): Promise<HashedFile> {
    const { machine, vm, folder, top } = session;
    await this.#routines.beforeCapture?.(machine, this.#build);
    // QEMU opens the old layer again by its name, so the new one needs another.
    const node = `top-${randomId()}`;
    const file = join(folder, node);
    await createLayer(this.#build.host, file, top.parent, this.#settings.resources.disk);
    await this.#routines.holdDisks(session, async () => {
      using qmp = await vm.qmp();
      await qmp.execute('blockdev-add', writableNode(node, file, null));
      await qmp.execute('blockdev-snapshot', { node: top.node, overlay: node });
    });
    const layer = await this.#copy(top);
    session.top = { node, file, parent: hexOf(layer.digest) };
    return layer;
  }

  /** Only now is the digest of its parent known. */
  async #copy({ file, parent }: Session['top']): Promise<HashedFile> {
    const copy = join(this.#build.folder, randomId());
    await copyFile(file, copy);
    await setParent(this.#build.host, copy, parent);
    return hashFile(copy);
  }
}

/** Starts a machine with none of the golden's services and no network, to read its files. */
export async function openVm(
  { folder, settings, ...stack }: RunningOverlay,
  routines: Routines,
  workspace: Workspace,
): Promise<Machine> {
  const spec = { ...stack, settings: routines.forSteps?.(settings) ?? settings, emulate: workspace.emulate };
  return (await workspace.drivers.get(routines.driver).startForBuild(folder, { ...spec, network: 'none' }, workspace))
    .machine;
}
