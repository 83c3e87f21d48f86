import type { Duplex } from 'node:stream';
import type { Architecture, Host } from '../host/host.js';
import type { CallOptions } from '../host/progress.js';
import type { Drivers } from '../overlays/driver.js';
import type { Machine } from '../overlays/machine.js';
import type { From, Recipe } from '../recipes/recipe.js';
import type { HashedFile } from '../registry/digest.js';
import type { Extras, GoldenContent } from '../registry/golden.js';
import type { Settings } from '../registry/settings.js';
import type { Downloads } from './downloads.js';
import type { Pins } from './pins.js';
import type { Dialect, Plan } from './plan.js';
import type { StepCache } from './step-cache.js';

/** What any work on a golden's files needs. */
export interface Workspace extends CallOptions {
  host: Host;
  drivers: Drivers;
  cache: StepCache;
  /** A staging folder, deleted after the work. Machines go directly inside it, where the trash finds them. */
  folder: string;
  emulate: boolean;
}

/** What installing an operating system may need from the caller. */
export interface InstallOptions {
  /** Lets gilt download a Windows ISO that the recipe names by its edition. */
  downloadIso?: boolean;
  /** Asked before anything under that licence is downloaded. Without it, no licence is accepted. */
  acceptLicence?(name: string, text: string): Promise<boolean>;
  /** Gets a way to the installer's screen, in the VNC protocol, for as long as the result is not disposed of. */
  watchScreen?(connect: () => Promise<Duplex>): Promise<Disposable>;
}

/** What all parts of one build share. */
export interface Build extends Workspace, InstallOptions {
  /** No file in a layer is newer than this, in seconds since 1970. */
  epoch: number;
  pins: Pins;
  downloads: Downloads;
  secrets: ReadonlyMap<string, Buffer>;
  /** Takes over the running machine of a failed step, with the files that it started from. */
  keepFailed?(folder: string, stack: Stack): Promise<void>;
}

export interface Stack {
  medium: GoldenContent['medium'];
  files: HashedFile[];
  extras?: Extras;
}

export interface Base extends Stack {
  settings: Settings;
  /** A disk from elsewhere, which has no agent yet. */
  isForeign?: boolean;
}

/** An overlay's machine, and the golden that it runs. */
export interface RunningOverlay {
  folder: string;
  files: HashedFile[];
  extras: Extras;
  settings: Settings;
}

export interface Builder {
  dialect: Dialect;
  /** Fails at once when this host, or a base of this kind, cannot give the platform's golden. */
  check?(from: From, medium: Stack['medium'], host: Host): void;
  /** Makes the base of a recipe that starts from `iso`, `ipsw` or `android`. */
  install?(recipe: Recipe, build: Build): Promise<Base>;
  /** `isExact` says that the same inputs give the same bytes, as far as the steps themselves do. */
  build(plan: Plan, build: Build): Promise<Stack & { isExact: boolean; arch?: Architecture; settings?: Settings }>;
  /** The files of a golden that holds all that the overlay has on its disk. The overlay goes on. */
  commit(overlay: RunningOverlay, workspace: Workspace): Promise<Pick<Stack, 'files' | 'extras'>>;
  /** Starts a machine in `folder` with none of the golden's services, to read its files. */
  open?(golden: RunningOverlay, workspace: Workspace): Promise<Machine>;
}
