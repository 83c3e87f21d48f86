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
  ready?: string;
  warm: string[];
}
