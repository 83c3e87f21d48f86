import { requireProgram } from '../../host/programs.js';
import { checkUplink } from '../../machine/network/check.js';
import type { HostCheck } from '../platform.js';
import { findQemu } from './program.js';

export const QEMU_CHECKS: Record<string, HostCheck> = {
  async qemu(host, options) {
    requireProgram('qemu-img', host.env);
    const { release, accelerator, emulationReason } = await findQemu(host, options);
    const detail = `QEMU ${/\d+(\.\d+)+/.exec(release)?.[0]} with ${accelerator.toUpperCase()}`;
    if (!emulationReason) return { detail };
    const fix = 'VMs work, but slowly. For KVM, turn on (nested) virtualisation and run: sudo usermod -aG kvm $USER';
    return { detail: `${detail}, because ${emulationReason}`, warning: true, fix };
  },
  network: checkUplink,
};
