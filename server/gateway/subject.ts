import { PLATFORMS, type Platform } from '../../api/platforms.js';
import type { Machine } from '../../overlays/machine.js';
import type { OverlayManager } from '../../overlays/manager.js';
import { type OverlayRecord, Records } from '../../overlays/records.js';

/** What a gateway serves: an overlay of this host, a worker pod's VM, or the container that it runs in. */
export interface Subject {
  id: string;
  image: string;
  osType: Platform['os_type'];
  /** Waits for a reset that is under way. */
  current(): Promise<Instance>;
}

/** The machine that a subject has between two resets. */
export interface Instance {
  id: string;
  /** Where its actions are noted. */
  folder: string;
  machine(): Promise<Machine>;
  takesCommands(): Promise<boolean>;
}

export function subjectOf(manager: OverlayManager, { id, image, platform }: OverlayRecord): Subject {
  return { id, image, osType: PLATFORMS[platform].os_type, current: () => instanceOf(manager, id) };
}

export async function instanceOf(manager: OverlayManager, id: string): Promise<Instance> {
  const record = await manager.whenReady(id);
  return {
    id: record.machine,
    folder: new Records(manager.parts.host.paths).machineFolder(record),
    machine: () => manager.attach(record),
    takesCommands: async () => (await manager.parts.findGolden(record.digest)).settings.control !== 'none',
  };
}
