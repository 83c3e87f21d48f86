import { MiB } from '../host/units.js';

/** Far above what a person writes, and low enough that a runaway file is refused at once. */
export const LIMITS = {
  fileBytes: MiB,
  aliases: 1000,
  nesting: 32,
  /** Values in one file, with its aliases expanded. */
  values: 20_000,
  /** Characters in one file, with its aliases and variables expanded. */
  expandedText: 8 * MiB,
  includeDepth: 16,
  fragments: 100,
  lockBytes: 32 * MiB,
} as const;
