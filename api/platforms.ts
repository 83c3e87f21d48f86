import type { Builder } from '../builders/build.js';
import type { DriverName } from '../overlays/driver.js';
import type { PlatformName } from '../registry/settings.js';

export interface Platform {
  description: string;
  os_type: 'linux';
  driver: DriverName;
  builder(): Promise<Builder>;
  /** The names of the `doctor` checks that must pass to build and run it. */
  needs: string[];
}

/** The one place that maps a platform to its code. Builders load on first use. */
export const PLATFORMS: Record<PlatformName, Platform> = {
  'linux-docker': {
    description: 'Linux in a container, on Docker or Podman',
    os_type: 'linux',
    driver: 'container',
    builder: async () => (await import('../builders/container/builder.js')).containerBuilder,
    needs: ['engine', 'mmdebstrap'],
  },
  'linux-qemu': {
    description: 'Linux in a QEMU virtual machine, woken from warm memory',
    os_type: 'linux',
    driver: 'qemu',
    builder: async () => (await import('../builders/qemu/builder.js')).qemuBuilder,
    needs: ['engine', 'mmdebstrap', 'qemu', 'vm-network'],
  },
};
