import type { Host } from '../../host/host.js';
import { runProgram } from '../../host/programs.js';
import { MiB } from '../../host/units.js';

/** An empty QCOW2 layer whose header names `parent`. That file need not be there: QEMU is given it at launch. */
export async function createLayer({ env }: Host, file: string, parent: string, size: number): Promise<void> {
  const sizeInMiB = `${Math.ceil(size / MiB)}M`;
  await runProgram('qemu-img', ['create', '-q', '-f', 'qcow2', '-u', '-b', parent, '-F', 'qcow2', file, sizeInMiB], {
    env,
  });
}
