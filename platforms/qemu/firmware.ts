import { existsSync } from 'node:fs';
import { chmod, copyFile } from 'node:fs/promises';
import { join } from 'node:path';
import { ifExists } from '../../host/files.js';
import type { Host } from '../../host/host.js';
import { identify, type ProcessIdentity } from '../../host/processes.js';
import { requireProgram, startDetached } from '../../host/programs.js';
import type { Extras } from '../../registry/golden.js';
import { findUefiFirmware, type Qemu, type UefiFiles } from './program.js';

export const UEFI_CODE = 'uefi.code';
export const UEFI_VARS = 'uefi.vars';
/** What a machine keeps beside its disk, under the same names in its folder and among a golden's extras. */
export const FIRMWARE_STATE: string[] = [UEFI_VARS, 'tpm2-00.permall'];

/** Variables fit only the build of OVMF that they were made for, so a golden that has them brings its own. */
export function uefiFilesOf(qemu: Qemu, extras: Extras): UefiFiles {
  const [code, vars] = [extras[UEFI_CODE], extras[UEFI_VARS]];
  return code && vars ? { code: code.path, vars: vars.path } : findUefiFirmware(qemu);
}

/** Gives the machine in `folder` its own copy of whatever `sourceOf` has a file for. */
export async function copyFirmwareState(folder: string, sourceOf: (name: string) => string | undefined): Promise<void> {
  for (const name of FIRMWARE_STATE) {
    const [source, copy] = [sourceOf(name), join(folder, name)];
    if (source && !existsSync(copy)) await ifExists(copyFile(source, copy).then(() => chmod(copy, 0o600)));
  }
}

export function startTpm({ env }: Host, folder: string, socket: string, logFile: string): ProcessIdentity | undefined {
  // By a relative path, since swtpm splits its options at commas, and the folder may be moved.
  const args = ['socket', '--tpm2', '--tpmstate', 'dir=.', '--ctrl', `type=unixio,path=${socket}`, '--terminate'];
  const { pid } = startDetached(requireProgram('swtpm', env), args, { env, logFile, cwd: folder });
  return pid === undefined ? undefined : identify(pid);
}
