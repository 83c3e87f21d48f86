import { chmod, rm } from 'node:fs/promises';
import { join } from 'node:path';
import type { Host } from '../../host/host.js';
import { createLayer } from './disks.js';

/** `blank` is an empty layer over `disk`. Copying it is quicker than running qemu-img. */
export const WARM_FILES = { ram: 'ram', devices: 'devices', disk: 'disk.qcow2', blank: 'blank.qcow2' } as const;

export const WARM_FILE_NAMES: string[] = Object.values(WARM_FILES);

/** Turns the folder of a machine that was saved into that of a warm state. */
export async function sealWarmState(host: Host, folder: string, diskSize: number): Promise<void> {
  await rm(join(folder, 'machine.json'));
  await createLayer(host, join(folder, WARM_FILES.blank), WARM_FILES.disk, diskSize);
  for (const name of [WARM_FILES.disk, WARM_FILES.devices]) await chmod(join(folder, name), 0o400);
}
