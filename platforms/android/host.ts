import { GiltError } from '../../host/errors.js';
import type { Host } from '../../host/host.js';
import { requireProgram } from '../../host/programs.js';
import { findQemu } from '../qemu/program.js';
import { ADB } from './adb.js';

/** Fails with the reason when Google's emulator cannot run here, and else says how it would. */
export async function checkHost(host: Host, emulate: boolean): Promise<string> {
  const isMac = process.platform === 'darwin';
  if (!isMac && process.arch !== 'x64')
    throw new GiltError('unsupported', `Google makes no Android emulator for Linux on ${process.arch}`);
  // Unlike QEMU for Linux guests, this is no fallback to take unasked: Android hardly boots without acceleration.
  const obstacle = !isMac && !emulate && (await findQemu(host)).emulationReason;
  if (obstacle) {
    throw new GiltError('unsupported', `Android's emulator needs KVM, and ${obstacle}`, {
      hint: 'Turn on (nested) virtualisation, or pass --no-kvm to emulate the processor, which is very slow.',
    });
  }
  requireProgram('qemu-img', host.env);
  return `${requireProgram(ADB, host.env)}, with ${emulate ? 'no acceleration' : isMac ? 'HVF' : 'KVM'}`;
}
