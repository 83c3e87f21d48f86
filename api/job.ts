import type { Base, InstallOptions } from '../builders/build.js';
import type { HostInputs } from '../builders/host-inputs.js';
import type { LockMode } from '../builders/pins.js';
import type { CallOptions } from '../host/progress.js';
import type { RecipeFile } from '../recipes/load.js';
import type { LockEntry, LockedBase } from '../recipes/lock.js';
import type { GoldenPromise } from '../registry/attachments.js';
import type { Digest } from '../registry/digest.js';
import type { PlatformName } from '../registry/settings.js';

/** A recipe with all that a build of it starts from. */
export interface Job extends Pick<RecipeFile, 'recipe' | 'texts'> {
  platform: PlatformName;
  inputs: HostInputs;
  /** Absent where the build has to make its base. */
  base?: GivenBase;
  lock: LockEntry | undefined;
  mode: LockMode;
  epoch: number;
}

export interface GivenBase extends Base {
  promise: GoldenPromise;
  locked: LockedBase;
  /** For a base that is a golden. */
  digest?: Digest;
  platform?: PlatformName;
}

export interface JobOptions extends CallOptions, InstallOptions {
  /** `false` runs every step again. */
  cache?: boolean;
  /** Emulate a VM even where KVM works. */
  emulate?: boolean;
  /** Values for the steps that name them under `secrets`. */
  secrets?: Record<string, string | Uint8Array>;
  /** Keep the machine of a failed step or test as an overlay. The error's hint says how to enter it. */
  debug?: boolean;
}
