import type { Platform } from '../platform.js';

export const MACOS_PLATFORM: Platform = {
  description: 'macOS in a Lume virtual machine, on Apple silicon',
  os_type: 'macos',
  kernel: 'Darwin',
  untested: 'Has not yet run against real Lume or macOS',
  medium: 'bundle',
  abilities: ['services'],
  usualBases: ['ipsw'],
  packageManagers: ['brew'],
  ports: { api: 5000, vnc: 8006 },
  driverName: 'lume',
  driver: async () => (await import('./driver.js')).LumeDriver,
  builder: async () => (await import('./builder.js')).lumeBuilder,
  checkHost: async (host) => (await import('./host.js')).checkHost(host),
};
