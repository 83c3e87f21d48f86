import type { Host } from '../host/host.js';
import type { CallOptions } from '../host/progress.js';
import type { Drivers } from '../overlays/driver.js';
import type { HashedFile } from '../registry/digest.js';
import type { GoldenContent } from '../registry/golden.js';
import type { Plan } from './plan.js';
import type { StepCache } from './step-cache.js';

/** What all parts of one build share. */
export interface Build extends CallOptions {
  host: Host;
  drivers: Drivers;
  cache: StepCache;
  /** A staging folder, deleted after the build. Machines go directly inside it, where the trash finds them. */
  folder: string;
  /** No file in a layer is newer than this, in seconds since 1970. */
  epoch: number;
  emulate: boolean;
}

export interface BuiltFiles {
  medium: GoldenContent['medium'];
  files: HashedFile[];
}

export interface Builder {
  /** Fails at once when this host or this base cannot give the platform's golden. */
  check(plan: Plan, host: Host): void;
  /** Whatever else of gilt's own goes into the golden, so that a change to it counts as a change of the recipe. */
  fingerprint(): Promise<unknown>;
  build(plan: Plan, build: Build): Promise<BuiltFiles>;
}
