import type { Builder } from '../builders/build.js';
import { GiltError } from '../host/errors.js';
import type { Host } from '../host/host.js';
import type { DriverName } from '../overlays/driver.js';
import { isForeign, isLinux, type PlatformName, type Settings } from '../registry/settings.js';

export interface Platform {
  description: string;
  os_type: 'linux' | 'windows' | 'android' | 'macos';
  /** Where the search for a gateway's free ports begins. */
  ports: { api: number; vnc: number };
  driver: DriverName;
  builder(): Promise<Builder>;
  /** The names of the `doctor` checks that must pass to build and run it. */
  needs: string[];
  /** For what only this platform needs. It fails with the reason, or else says what it found. */
  checkHost?(host: Host, emulate: boolean): Promise<string>;
  /** What has run only against a stand-in. */
  untested?: string;
}

/** The one place that maps a platform to its code. Builders load on first use. */
export const PLATFORMS: Record<PlatformName, Platform> = {
  'linux-docker': {
    description: 'Linux in a container, on Docker or Podman',
    os_type: 'linux',
    ports: { api: 8000, vnc: 6901 },
    driver: 'container',
    builder: async () => (await import('../builders/container/builder.js')).containerBuilder,
    needs: ['engine', 'mmdebstrap'],
  },
  'linux-qemu': {
    description: 'Linux in a QEMU virtual machine, woken from warm memory',
    os_type: 'linux',
    ports: { api: 5000, vnc: 8006 },
    driver: 'qemu',
    builder: async () => (await import('../builders/qemu/builder.js')).qemuBuilder,
    needs: ['engine', 'mmdebstrap', 'qemu', 'vm-network'],
  },
  'windows-qemu': {
    description: 'Windows 11 in a QEMU virtual machine, woken from warm memory',
    os_type: 'windows',
    ports: { api: 5000, vnc: 8006 },
    driver: 'qemu',
    builder: async () => (await import('../builders/windows/builder.js')).windowsBuilder,
    needs: ['qemu', 'vm-network'],
    checkHost: async (host) => (await import('../builders/windows/host.js')).checkHost(host),
    untested: 'Has not yet run against real Windows',
  },
  'android-qemu': {
    description: "Android in Google's emulator, woken from a snapshot",
    os_type: 'android',
    ports: { api: 5000, vnc: 8006 },
    driver: 'android',
    builder: async () => (await import('../builders/android/builder.js')).androidBuilder,
    needs: [],
    checkHost: async (...args) => (await import('../builders/android/host.js')).checkHost(...args),
    untested: "Has not yet run against Google's emulator",
  },
  'macos-lume': {
    description: 'macOS in a Lume virtual machine, on Apple silicon',
    os_type: 'macos',
    ports: { api: 5000, vnc: 8006 },
    driver: 'lume',
    builder: async () => (await import('../builders/lume/builder.js')).lumeBuilder,
    needs: [],
    checkHost: async (...args) => (await import('../builders/lume/host.js')).checkHost(...args),
    untested: 'Has not yet run against real Lume or macOS',
  },
};

/** The builder for a golden with these settings. */
export async function builderFor(platform: PlatformName, settings: Settings): Promise<Builder> {
  const builder = await PLATFORMS[platform].builder();
  if (!isForeign(settings)) return builder;
  return (await import('../builders/qemu/foreign.js')).foreignBuilder(builder.dialect, platform === 'windows-qemu');
}

export function checkLinux(platform: PlatformName, feature: string): void {
  if (!isLinux(platform))
    throw new GiltError('unsupported', `${feature} works on Linux images, and not on ${platform}`);
}
