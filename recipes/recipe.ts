import type { Digest } from '../registry/digest.js';
import type { Display, Hardware, PlatformName, Resources } from '../registry/settings.js';

/** A recipe with its includes merged, variables filled in and values parsed. Plain JSON. */
export interface Recipe {
  name: string;
  description?: string;
  /** Absent only when `from.image` gives it. */
  platform?: PlatformName;
  from: From;
  hardware?: Partial<Hardware>;
  user?: string;
  resources: Partial<Resources>;
  /** Present, even if empty, when the recipe or a fragment asks for a display. */
  display?: Partial<Display>;
  ports: number[];
  steps: Step[];
  ready?: string;
  warm: string[];
  test: string[];
}

/** Host paths are absolute. `dockerfile` is the file, and its folder is the context. `disk` may also be a URL. */
export type From =
  { debian: string } | { image: string } | { oci: string } | { dockerfile: string } | { disk: string; sha256?: Digest };

export type Step = StepOptions & StepAction;

export interface StepOptions {
  /** The recipe's `name` for the step, or a one-line summary of it. */
  name: string;
  /** Who a `run` or `service` runs as, and who owns the files of a `write`, `copy` or `download`. */
  user?: string;
  timeoutMs?: number;
  /** The names of the build secrets that a `run` gets. */
  secrets?: string[];
}

export type StepAction =
  /** On a dnf base, `dnf` takes the place of `packages`. */
  | { kind: 'packages'; packages: string[]; dnf?: string[] }
  | { kind: 'run'; script: string }
  | { kind: 'write'; path: string; content: string; mode?: number }
  /** `from` is an absolute host path. `to` is the full guest path of the copied file or folder. */
  | { kind: 'copy'; from: string; to: string; mode?: number }
  | { kind: 'download'; url: string; to: string; sha256?: Digest; mode?: number }
  | { kind: 'reboot' }
  | { kind: 'env'; variables: Record<string, string> }
  | { kind: 'service'; service: string; command: string };
