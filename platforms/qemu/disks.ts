import { mkdir, symlink } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { randomId } from '../../host/files.js';
import type { Host } from '../../host/host.js';
import { runProgram } from '../../host/programs.js';
import { MiB } from '../../host/units.js';
import { type HashedFile, hexOf } from '../../registry/digest.js';
import type { DiskTools } from '../../registry/formats/flat-disk.js';

/** An empty QCOW2 layer whose header names `parent`, if any. That file need not be there: QEMU is given it at launch. */
export async function createLayer({ env }: Host, file: string, parent: string, size: number): Promise<void> {
  const sizeInMiB = `${Math.ceil(size / MiB)}M`;
  const backing = parent ? ['-u', '-b', parent, '-F', 'qcow2'] : [];
  await runProgram('qemu-img', ['create', '-q', '-f', 'qcow2', ...backing, file, sizeInMiB], { env });
}

/** Changes only the name in its header. */
export async function setParent({ env }: Host, file: string, parent: string): Promise<void> {
  await runProgram('qemu-img', ['rebase', '-u', '-f', 'qcow2', '-b', parent, '-F', 'qcow2', file], { env });
}

/** One layer over `lower` that holds all that the rest of `chain` adds to it, deleted data included. Returns its path. */
export async function flattenOver(
  chain: string[],
  lower: HashedFile[],
  size: number,
  tools: DiskTools,
): Promise<string> {
  const layer = await layerOver(chain, size, tools);
  const rebase = ['rebase', '-f', 'qcow2', '-b', topName(lower), '-F', 'qcow2', basename(layer)];
  await runProgram('qemu-img', rebase, { env: tools.host.env, cwd: dirname(layer), signal: tools.signal });
  return layer;
}

/** An empty layer, in a new folder with links to `chain`, since each layer names its parent by a bare file name. */
export async function layerOver(chain: string[], size: number, { host, folder }: DiskTools): Promise<string> {
  const layer = join(folder, randomId(), 'top');
  await mkdir(dirname(layer));
  for (const path of chain) await symlink(path, join(dirname(layer), basename(path)));
  await createLayer(host, layer, basename(chain.at(-1) as string), size);
  return layer;
}

/** What a layer over `stack` calls its parent. */
export function topName(stack: HashedFile[]): string {
  return hexOf((stack.at(-1) as HashedFile).digest);
}
