import { copyFile, mkdir, symlink } from 'node:fs/promises';
import { join } from 'node:path';
import { randomId } from '../../host/files.js';
import { runProgram } from '../../host/programs.js';
import { lookUpAccount, putFiles } from '../../overlays/files/upload.js';
import { TOP_NODE, writableNode } from '../../overlays/qemu/command-line.js';
import { createLayer } from '../../overlays/qemu/disks.js';
import { type RunningVm, TASK_DISK } from '../../overlays/qemu/driver.js';
import { guestScript, shell } from '../../overlays/transport.js';
import { type HashedFile, hashFile, hexOf } from '../../registry/digest.js';
import type { Settings } from '../../registry/settings.js';
import type { Build } from '../build.js';
import { DEFAULT_PATH, type Operation, STEP_TIMEOUT_MS } from '../operations.js';
import { runCommand, type Workbench } from '../step-runner.js';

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
    this.#settings = { ...settings, user: 'root', env: { PATH: DEFAULT_PATH }, display: undefined };
    this.format = `qcow2-1 of ${settings.resources.disk} bytes`;
  }

  async apply(stack: HashedFile[], operation: Operation): Promise<HashedFile> {
    const session = await this.#sessionOn(stack);
    const { machine } = session;
    const options = { timeoutMs: operation.timeoutMs, signal: this.#build.signal };
    if (operation.kind === 'command') await runCommand(machine, operation, this.#build);
    else {
      const files = operation.files.map((file) => ({ ...file, mtime: new Date(this.#build.epoch * 1000) }));
      await putFiles(machine, files, await lookUpAccount(machine, operation.user, options), options);
    }
    return this.#capture(session);
  }

  /** One layer over `base` that holds all that `stack` adds to it. */
  merge(base: HashedFile[], stack: HashedFile[]): Promise<HashedFile> {
    const { host, cache, signal } = this.#build;
    return cache.step(
      'Merge the steps into one layer',
      { format: this.format, merge: stack.map(({ digest }) => digest), base: base.length },
      this.#build,
      async () => {
        // Each layer names its parent by digest, so qemu-img needs them all in one folder.
        const cwd = join(this.#build.folder, randomId());
        await mkdir(cwd);
        for (const { digest, path } of stack) await symlink(path, join(cwd, hexOf(digest)));
        await createLayer(host, join(cwd, 'merged'), topName(stack), this.#settings.resources.disk);
        await runProgram('qemu-img', ['rebase', '-f', 'qcow2', '-b', topName(base), '-F', 'qcow2', 'merged'], {
          env: host.env,
          cwd,
          signal,
        });
        return hashFile(join(cwd, 'merged'));
      },
    );
  }

  async [Symbol.asyncDispose](): Promise<void> {
    if (this.#folder) await (await this.#build.drivers.qemu()).destroy(this.#folder);
    this.#session = this.#folder = undefined;
  }

  async #sessionOn(stack: HashedFile[]): Promise<Session> {
    const parent = topName(stack);
    if (this.#session?.top.parent === parent) return this.#session;
    await this[Symbol.asyncDispose]();
    const folder = join(this.#build.folder, randomId());
    this.#folder = folder;
    this.#build.onProgress?.({ type: 'output', line: 'Booting the base to run the steps in it' });
    const spec = { files: stack, settings: this.#settings, network: 'nat', emulate: this.#build.emulate } as const;
    const running = await (await this.#build.drivers.qemu()).startForBuild(folder, spec, this.#build);
    this.#session = { ...running, folder, top: { node: TOP_NODE, file: join(folder, TASK_DISK), parent } };
    return this.#session;
  }

  /** Takes the writable layer away from under the running guest, and gives it a new one. */
  async #capture(session: Session): Promise<HashedFile> {
    const { machine, vm, folder, top } = session;
    const options = { timeoutMs: STEP_TIMEOUT_MS, signal: this.#build.signal };
    await machine.mustRun('Flushing the disk', shell(guestScript('before-capture.sh')), options);
    using qmp = await vm.qmp();
    await qmp.execute('stop');
    const copy = join(this.#build.folder, randomId());
    await copyFile(top.file, copy);
    const layer = await hashFile(copy);

    const node = `top-${randomId()}`;
    session.top = { node, file: join(folder, node), parent: hexOf(layer.digest) };
    await createLayer(this.#build.host, session.top.file, session.top.parent, this.#settings.resources.disk);
    await qmp.execute('blockdev-add', writableNode(node, session.top.file, null));
    await qmp.execute('blockdev-snapshot', { node: top.node, overlay: node });
    await qmp.execute('cont');
    await machine.mustRun('Thawing the disk', ['fsfreeze', '--unfreeze', '/'], options);
    return layer;
  }
}

function topName(stack: HashedFile[]): string {
  return hexOf((stack.at(-1) as HashedFile).digest);
}
