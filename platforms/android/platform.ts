import type { Platform } from '../platform.js';

export const ANDROID_PLATFORM: Platform = {
  description: "Android in Google's emulator, woken from a snapshot",
  os_type: 'android',
  kernel: 'Linux',
  untested: "Has not yet run against Google's emulator",
  medium: 'avd',
  abilities: [],
  usualBases: ['android'],
  packageManagers: ['apk'],
  ports: { api: 5000, vnc: 8006 },
  // It can be stored and shared, but the emulator cannot run it.
  importedDisk: {},
  driverName: 'android',
  driver: async () => (await import('./driver.js')).AndroidDriver,
  builder: async () => (await import('./builder.js')).androidBuilder,
  checkHost: async (...args) => (await import('./host.js')).checkHost(...args),
};
