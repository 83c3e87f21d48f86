import type { MachineSpec } from '../../../machine/driver.js';
import type { Hardware } from '../command-line.js';
import type { VmGuest } from '../guests.js';

/** The snapshot that is being made. */
export interface Target {
  folder: string;
  key: string;
  spec: MachineSpec;
  hardware: Hardware;
  guest: VmGuest;
  signal: AbortSignal | undefined;
}
