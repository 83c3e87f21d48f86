import { GiB } from '../../host/units.js';
import { DEFAULT_DISPLAY, DEFAULT_SETTINGS, type Settings } from '../../registry/settings.js';

/** For a disk from elsewhere. Windows has drivers of its own for these devices. */
export const WINDOWS_SETTINGS: Settings = {
  ...DEFAULT_SETTINGS,
  user: 'user',
  env: {},
  resources: { memory: 8 * GiB, cpus: 4, disk: 64 * GiB },
  display: DEFAULT_DISPLAY,
  hardware: { firmware: 'uefi', disk_bus: 'sata', nic: 'e1000e' },
  is_windows: true,
};
