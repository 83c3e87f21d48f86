import { mkdir, symlink } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { randomId } from '../../host/files.js';
import type { Host } from '../../host/host.js';
import { runProgram } from '../../host/programs.js';
import { MiB } from '../../host/units.js';
import { type HashedFile, hashFile, hexOf } from '../../registry/digest.js';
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

/** One layer over `lower` that holds all that the rest of `chain` adds to it. */
export async function mergeLayers(
  chain: string[],
  lower: HashedFile[],
  size: number,
  tools: DiskTools,
): Promise<HashedFile> {
  return hashFile(await flattenOver(chain, lower, size, tools));
}

/** The same, for a layer that needs no digest. Returns its path. */
export async function flattenOver(
  chain: string[],
  lower: HashedFile[],
  size: number,
  { host, folder, signal }: DiskTools,
): Promise<string> {
  // Each layer names its parent by a bare file name, so qemu-img needs them all in one folder.
  const cwd = join(folder, randomId());
  await mkdir(cwd);
  for (const path of chain) await symlink(path, join(cwd, basename(path)));
  await createLayer(host, join(cwd, 'merged'), basename(chain.at(-1) as string), size);
  const rebase = ['rebase', '-f', 'qcow2', '-b', topName(lower), '-F', 'qcow2', 'merged'];
  await runProgram('qemu-img', rebase, { env: host.env, cwd, signal });
  return join(cwd, 'merged');
}

/** What a layer over `stack` calls its parent. */
export function topName(stack: HashedFile[]): string {
  return hexOf((stack.at(-1) as HashedFile).digest);
}
