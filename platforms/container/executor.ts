import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import type { Build } from '../../builders/build.js';
import { compareListings, listFiles, saveChanges } from '../../builders/layers/capture.js';
import { type Entry, readEntries } from '../../builders/layers/entries.js';
import { isLayer, manifestOf } from '../../builders/layers/manifest.js';
import { isLeftOut, normalise } from '../../builders/layers/normalise.js';
import { placeFiles } from '../../builders/layers/place-files.js';
import { makeRoom, treeOf } from '../../builders/layers/stacks.js';
import { writeLayer } from '../../builders/layers/write.js';
import { type FilesOperation, ROOT_SETTINGS } from '../../builders/operations.js';
import { useMirror } from '../../builders/packages/use-mirror.js';
import type { Executor } from '../../builders/step-runner.js';
import { randomId } from '../../host/files.js';
import { toText } from '../../host/tar.js';
import type { Machine } from '../../machine/machine.js';
import type { HashedFile } from '../../registry/digest.js';
import { ContainerDriver } from './driver.js';

/** Makes one normalised layer for each operation. */
export class ContainerExecutor implements Executor {
  readonly format = 'layer-2';
  readonly endsProcesses = true;
  readonly #build: Build;

  constructor(build: Build) {
    this.#build = build;
  }

  async run(stack: HashedFile[], work: (machine: Machine) => Promise<void>): Promise<HashedFile> {
    const { folder, epoch, cache, signal } = this.#build;
    const spool = join(folder, randomId());
    const toLayer = async (whiteouts: Entry[]): Promise<HashedFile> => {
      const changes = [...(await readEntries(spool)), ...whiteouts];
      return writeLayer(normalise(changes, epoch), join(folder, randomId()), signal).finally(() => rm(spool));
    };
    const { layer } = await this.inspect(stack, async (machine) => {
      const [before, image] = await Promise.all([listFiles(machine, signal), treeOf(stack, cache)]);
      const describing = this.#describeEarlierLayers();
      await work(machine).finally(() => describing);
      const changes = compareListings(before, await listFiles(machine, signal, { isFinal: true }), image, isLeftOut);
      // Not awaited here, so that the engine removes the container meanwhile.
      const layer = toLayer(await saveChanges(machine, changes, spool, signal));
      layer.catch(() => {});
      return { layer };
    });
    return layer;
  }

  async inspect<T>(stack: HashedFile[], work: (machine: Machine) => Promise<T>): Promise<T> {
    const build = this.#build;
    const driver = build.drivers.get(ContainerDriver);
    const folder = join(build.folder, randomId());
    try {
      const machine = await driver.startForBuild(folder, stack, ROOT_SETTINGS, build);
      await useMirror(machine, build);
      return await work(machine).catch(async (error) => {
        await build.keepFailed?.(folder, { medium: 'layers', files: stack });
        throw error;
      });
    } finally {
      await driver.destroy(folder);
    }
  }

  async add(stack: HashedFile[], { files, user }: FilesOperation): Promise<HashedFile> {
    const { folder, epoch, cache, signal } = this.#build;
    return writeLayer(
      await placeFiles(await treeOf(stack, cache), files, user, epoch),
      join(folder, randomId()),
      signal,
    );
  }

  makeRoom(stack: HashedFile[]): Promise<HashedFile[]> {
    return makeRoom(stack, this.#build);
  }

  async pathAt({ path }: HashedFile, offset: number): Promise<string | undefined> {
    const holder = (await readEntries(path)).find(
      ({ body, size }) => typeof body === 'object' && body.offset <= offset && offset < body.offset + size,
    );
    return holder && `/${toText(holder.path)}`;
  }

  /** A step seldom uses two cores, so this is the time for what the build will need later. A failure comes again then. */
  async #describeEarlierLayers(): Promise<void> {
    for (const { file } of this.#build.cache.trail.filter(isLayer)) await manifestOf(file, this.#build).catch(() => {});
  }
}
