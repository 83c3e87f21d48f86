import { GiB, MiB } from '../host/units.js';

export const PLATFORM_NAMES = ['linux-docker', 'linux-qemu'] as const;
export type PlatformName = (typeof PLATFORM_NAMES)[number];

/** Sizes are in bytes. */
export interface Resources {
  memory: number;
  cpus: number;
  disk: number;
}

export const RESOURCE_LIMITS: Record<keyof Resources, { min: number; max: number }> = {
  memory: { min: 128 * MiB, max: 1024 * GiB },
  cpus: { min: 1, max: 255 },
  disk: { min: GiB, max: 2000 * GiB },
};

export interface Display {
  width: number;
  height: number;
  depth: 16 | 24;
}

export const HARDWARE_CHOICES = {
  firmware: ['bios', 'uefi'],
  disk_bus: ['virtio', 'sata', 'scsi'],
  nic: ['virtio', 'e1000', 'e1000e', 'rtl8139'],
} as const;

/** What a VM's disk needs in order to boot. */
export type Hardware = { [Key in keyof typeof HARDWARE_CHOICES]: (typeof HARDWARE_CHOICES)[Key][number] };

export const DEFAULT_HARDWARE: Hardware = { firmware: 'bios', disk_bus: 'virtio', nic: 'virtio' };

/** All that running a golden needs, beside its files. */
export interface Settings {
  /** Who commands run as, unless they name someone else. */
  user: string;
  env: Record<string, string>;
  services: string[];
  ports: number[];
  resources: Resources;
  /** Absent in a headless image. */
  display?: Display;
  /** Absent in a container. */
  hardware?: Hardware;
  ready?: string;
  warm: string[];
}
