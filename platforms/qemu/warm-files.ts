import { chmod, copyFile, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { ifExists } from '../../host/files.js';
import type { Host } from '../../host/host.js';
import { LOG_NAME } from './command-line.js';
import { createLayer } from './disks.js';
import { copyFirmwareState } from './firmware.js';

/** `blank` is an empty layer over `disk`. Copying it is quicker than running qemu-img. */
export const WARM_FILES = { ram: 'ram', devices: 'devices', disk: 'disk.qcow2', blank: 'blank.qcow2' } as const;

export const WARM_FILE_NAMES: string[] = Object.values(WARM_FILES);

/** The console's log and the firmware's state go from a machine to its saved state, and on to each machine that wakes. */
export async function copySideFiles(from: string, to: string): Promise<void> {
  await Promise.all([
    ifExists(copyFile(join(from, LOG_NAME), join(to, LOG_NAME))),
    copyFirmwareState(to, (name) => join(from, name)),
  ]);
}

export function addBlankLayer(host: Host, folder: string, diskSize: number): Promise<void> {
  return createLayer(host, join(folder, WARM_FILES.blank), WARM_FILES.disk, diskSize);
}

/** Turns the folder of a machine that was saved into that of a warm state. */
export async function sealWarmState(host: Host, folder: string, diskSize: number): Promise<void> {
  await rm(join(folder, 'machine.json'));
  await addBlankLayer(host, folder, diskSize);
  for (const name of [WARM_FILES.disk, WARM_FILES.devices]) await chmod(join(folder, name), 0o400);
}
