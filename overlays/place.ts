import type { Machine } from './machine.js';
import type { Overlays } from './types.js';

/** Where overlays run: this computer, or a cluster. */
export interface Place extends Overlays {
  machine(id: string): Promise<Machine>;
  /** Lets an ephemeral overlay outlive this process. */
  disown(id: string): Promise<void>;
  witness(id: string): Promise<Witness>;
}

/** What an overlay's current machine can tell about its task, whatever state it is in. */
export interface Witness {
  machine(): Promise<Machine>;
  copyActions(file: string): Promise<void>;
}
