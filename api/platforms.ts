import type { Builder } from '../builders/build.js';
import { GiltError } from '../host/errors.js';
import type { DriverName } from '../overlays/driver.js';
import type { GuestSystem } from '../overlays/guest-system.js';
import type { GoldenContent } from '../registry/golden.js';
import { PLATFORM_NAMES, type PlatformName, type StoredPlatform } from '../registry/settings.js';

export interface Platform {
  description: string;
  os_type: 'linux';
  /** Where the search for a gateway's free ports begins. */
  ports: { api: number; vnc: number };
  driver: DriverName;
  medium: GoldenContent['medium'];
  builder(): Promise<Builder>;
  system(): Promise<GuestSystem>;
  /** The names of the `doctor` checks that must pass to build and run it. */
  needs: string[];
}

/** The one place that maps a platform to its code. Builders load on first use. */
export const PLATFORMS: Record<PlatformName, Platform> = {
  'linux-docker': {
    description: 'Linux in a container, on Docker or Podman',
    os_type: 'linux',
    ports: { api: 8000, vnc: 6901 },
    driver: 'container',
    medium: 'layers',
    builder: async () => (await import('../builders/container/builder.js')).containerBuilder,
    system: async () => (await import('../overlays/guest-system.js')).LINUX,
    needs: ['engine', 'mmdebstrap'],
  },
  'linux-qemu': {
    description: 'Linux in a QEMU virtual machine, woken from warm memory',
    os_type: 'linux',
    ports: { api: 5000, vnc: 8006 },
    driver: 'qemu',
    medium: 'disks',
    builder: async () => (await import('../builders/qemu/builder.js')).qemuBuilder,
    system: async () => (await import('../overlays/guest-system.js')).LINUX,
    needs: ['engine', 'mmdebstrap', 'qemu', 'vm-network'],
  },
};

/** The platform that runs such files as they are. */
export function platformOf(medium: Platform['medium']): PlatformName {
  return PLATFORM_NAMES.find((name) => PLATFORMS[name].medium === medium) as PlatformName;
}

export function runnable(platform: StoredPlatform): Platform {
  if (Object.hasOwn(PLATFORMS, platform)) return PLATFORMS[platform as PlatformName];
  throw new GiltError('unsupported', `This version of gilt can store and share ${platform} images, but not run them`);
}
