import type { Builder } from '../builders/builder.js';
import type { Host } from '../host/host.js';
import type { Sweep } from '../host/sweep.js';
import type { DriverClass } from '../machine/driver.js';
import type { GuestSystem } from '../machine/machine.js';
import type { ScreenQuirks } from '../machine/transport.js';
import type { PackageManager } from '../recipes/recipe.js';
import type { Digest } from '../registry/digest.js';
import type { Golden } from '../registry/golden.js';
import type { Store } from '../registry/local/store.js';
import type { Settings } from '../registry/settings.js';

/**
 * `diff` and `rebuild` read an image's files, and build it again from its provenance. `secrets` and `services` are for
 * steps. `shell` lets a user into the machine of a failed step. `winarena-apps` is the fragment behind that flag.
 * `score-files` moves an agent's files into a clean machine.
 */
export type Ability = 'diff' | 'rebuild' | 'score-files' | 'secrets' | 'services' | 'shell' | 'winarena-apps';

/** What `doctor` found, and what would repair it. */
export interface Finding {
  detail: string;
  fix?: string;
  warning?: boolean;
}

/** A check that fails throws. */
export type HostCheck = (host: Host, options: { probesAgain: boolean }) => Promise<Finding>;

/** All that the rest of gilt knows of a platform. Its code loads on first use, since most commands need none of it. */
export interface Platform {
  description: string;
  /** An image can be the base of one for another platform with the same system. */
  os_type: string;
  /** As Python's `platform.system` calls it. */
  kernel: string;
  /** What has run only against a stand-in. */
  untested?: string;
  medium: Golden['medium'];
  abilities: Ability[];
  /** The keys of a recipe's `from` for which this is the default platform, and the others that it takes. */
  usualBases: string[];
  otherBases?: string[];
  packageManagers: PackageManager[];
  hasDriveLetters?: boolean;
  /** Where the search for a gateway's free ports begins. */
  ports: { api: number; vnc: number };
  /** Absent where a bare disk cannot be imported. It holds what such a disk is taken to need. */
  importedDisk?: Partial<Settings>;
  pushWarning?: string;
  /** Stored in each machine's record. */
  driverName: string;
  driver(): Promise<DriverClass>;
  builder(): Promise<Builder>;
  /** Absent where it cannot run on Kubernetes. An image is the pod's own container, or runs in a worker pod. */
  cluster?: { runsIn: 'pod' | 'worker'; screen?: ScreenQuirks; system(settings: Settings): Promise<GuestSystem> };
  /** By the names under which `doctor` lists them. */
  checks?(): Promise<Record<string, HostCheck>>;
  /** Starts a small machine for `doctor`, unless one of the checks that it `needs` has failed. */
  trial?: { name: string; needs: string[]; run(host: Host, store: Store): Promise<Finding> };
  /** For what only this platform needs. It fails with the reason before a build, or else says what it found. */
  checkHost?(host: Host, emulate: boolean): Promise<string>;
  /** Frees what it keeps outside the store for goldens other than those in use. */
  prune?(host: Host, store: Store, sweep: Sweep, inUse: Set<Digest>): Promise<void>;
}
