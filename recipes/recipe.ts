import type { Display, PlatformName, Resources } from '../registry/settings.js';

/** A recipe with its includes merged, variables filled in and values parsed. Plain JSON. */
export interface Recipe {
  name: string;
  description?: string;
  /** Absent only when `from.image` gives it. */
  platform?: PlatformName;
  from: { debian: string } | { image: string };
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

export type Step = StepOptions & StepAction;

export interface StepOptions {
  /** The recipe's `name` for the step, or a one-line summary of it. */
  name: string;
  /** Who a `run` or `service` runs as, and who owns the files of a `write` or `copy`. */
  user?: string;
  timeoutMs?: number;
}

export type StepAction =
  | { kind: 'packages'; packages: string[] }
  | { kind: 'run'; script: string }
  | { kind: 'write'; path: string; content: string; mode?: number }
  /** `from` is an absolute host path. `to` is the full guest path of the copied file or folder. */
  | { kind: 'copy'; from: string; to: string; mode?: number }
  | { kind: 'env'; variables: Record<string, string> }
  | { kind: 'service'; service: string; command: string };
