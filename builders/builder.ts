import type { Architecture, Host } from '../host/host.js';
import type { Machine } from '../machine/machine.js';
import type { From, Recipe } from '../recipes/recipe.js';
import type { HashedFile } from '../registry/digest.js';
import type { Extras } from '../registry/golden.js';
import type { Settings } from '../registry/settings.js';
import type { Base, Build, Stack, Workspace } from './build.js';
import type { HostInputs } from './host-inputs.js';
import type { Dialect, Plan } from './plan.js';

/** An overlay's machine, and the golden that it runs. */
export interface RunningOverlay {
  folder: string;
  files: HashedFile[];
  extras: Extras;
  settings: Settings;
  /** For a commit: asks nothing of the guest but to hold its disks still, so its machine id and host keys stay. */
  keepIdentity?: boolean;
}

/** What one platform does to make goldens. */
export interface Builder {
  dialect: Dialect;
  /** The builder for a disk that keeps to its own server, or to none. */
  foreign?: Omit<Builder, 'makeBase'>;
  /** Fails at once when this host, or a base of this kind, cannot give the platform's golden. */
  check?(from: From, medium: Stack['medium'], host: Host): void;
  /** Makes the base of a recipe that does not start from a golden. */
  makeBase(recipe: Recipe, build: Build, inputs: HostInputs): Promise<Base>;
  /** `isExact` says that the same inputs give the same bytes, as far as the steps themselves do. */
  build(plan: Plan, build: Build): Promise<Stack & { isExact: boolean; arch?: Architecture; settings?: Settings }>;
  /** The files of a golden that holds all that the overlay has on its disk. The overlay goes on. */
  commit(overlay: RunningOverlay, workspace: Workspace): Promise<Pick<Stack, 'files' | 'extras'>>;
  /** Starts a machine in `folder` with none of the golden's services, to read its files. */
  open?(golden: RunningOverlay, workspace: Workspace): Promise<Machine>;
}
