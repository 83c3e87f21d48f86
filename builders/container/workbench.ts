import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { randomId } from '../../host/files.js';
import type { Machine } from '../../overlays/machine.js';
import type { HashedFile } from '../../registry/digest.js';
import type { Build } from '../build.js';
import { captureChanges, listFiles } from '../layers/capture.js';
import { FileTree } from '../layers/file-tree.js';
import { normalise } from '../layers/normalise.js';
import { placeFiles } from '../layers/place-files.js';
import { writeLayer } from '../layers/write.js';
import { DEFAULT_PATH, type Operation } from '../operations.js';
import { runCommand, type Workbench } from '../step-runner.js';

/** Makes one normalised layer for each operation. */
export class ContainerWorkbench implements Workbench {
  readonly format = 'layer-1';
  readonly #build: Build;

  constructor(build: Build) {
    this.#build = build;
  }

  async apply(stack: HashedFile[], operation: Operation): Promise<HashedFile> {
    const { folder, epoch, signal } = this.#build;
    const layer = join(folder, randomId());
    if (operation.kind === 'files') {
      return writeLayer(
        await placeFiles(await this.treeOf(stack), operation.files, operation.user, epoch),
        layer,
        signal,
      );
    }
    const spool = `${layer}.tar`;
    const changes = await this.inContainer(stack, async (machine) => {
      const before = await listFiles(machine, signal);
      await runCommand(machine, operation, this.#build);
      return captureChanges(machine, before, spool, signal);
    });
    return writeLayer(normalise(changes, epoch), layer, signal).finally(() => rm(spool));
  }

  async treeOf(stack: HashedFile[]): Promise<FileTree> {
    const tree = new FileTree();
    for (const layer of stack) tree.apply(await this.#build.cache.entriesOf(layer));
    return tree;
  }

  async inContainer<T>(stack: HashedFile[], work: (machine: Machine) => Promise<T>): Promise<T> {
    const driver = await this.#build.drivers.container();
    const folder = join(this.#build.folder, randomId());
    try {
      return await work(
        await driver.startForBuild(folder, stack, { user: 'root', env: { PATH: DEFAULT_PATH } }, this.#build),
      );
    } finally {
      await driver.destroy(folder);
    }
  }
}
