import type { Differences } from '../builders/diff/differences.js';
import type { VerifyResult } from '../images/verify.js';
import type { LockEntry } from '../recipes/lock-entry.js';
import type { GoldenPromise } from '../registry/attachments.js';
import { HOW_TO_MEND } from '../registry/local/store.js';
import { visible } from './text.js';

const SIGNS = { added: '+', removed: '-', changed: '~' };
const MAX_FILES_OF_A_STEP = 50;

export const PROMISE_WORDS: Record<GoldenPromise, string> = {
  'bit-identical': 'bit-identical packaging',
  'pinned-inputs': 'pinned inputs only',
  'changed-by-hand': 'changed by hand',
};

export function describeDifferences({ files, packages }: Differences): string {
  const packageLines = packages.map(
    ({ name, change, from, to }) => `${SIGNS[change]} ${name} ${[from, to].filter(Boolean).join(' -> ')}`,
  );
  const fileLines = files.map(
    ({ path, change, what }) => `${SIGNS[change]} ${path}${what ? ` (${what.join(', ')})` : ''}`,
  );
  return [...section('Packages:', packageLines), ...section('Files:', fileLines)].join('\n') || 'No differences.';
}

export function describeVerdict(image: string, { digest, ok, damaged, rebuild }: VerifyResult): string {
  if (damaged.length > 0)
    return [
      ...section(`${image} is damaged. These files are missing or do not match their digest:`, damaged),
      HOW_TO_MEND,
    ].join('\n');
  if (!rebuild) return `${image} is whole: ${digest}`;
  if (rebuild.identical) return `${image} was rebuilt bit for bit: ${digest}`;
  const steps = rebuild.steps.flatMap(({ title, files }) => {
    const more = files.length - MAX_FILES_OF_A_STEP;
    const shown = [...files.slice(0, MAX_FILES_OF_A_STEP), ...(more > 0 ? [`and ${more} more`] : [])];
    return files.length > 0
      ? section(`The step "${title}" is not deterministic. These files differ:`, shown)
      : `The step "${title}" gave other bytes.`;
  });
  const verdict = ok
    ? `${image} was rebuilt from its pinned inputs, with the same packages.`
    : `${image} is ${digest}, and its rebuild is ${rebuild.digest}.`;
  return [verdict, ...steps, ...(rebuild.differences ? [describeDifferences(rebuild.differences)] : [])].join('\n');
}

/** One line for each package or download that a lock has moved on to. */
export function describeLockChanges(before: LockEntry, after: LockEntry): string[] {
  const versionsIn = ({ packages, downloads }: LockEntry): Map<string, string> =>
    new Map([
      ...packages.flatMap(({ files }) => files.map(({ name, version }) => [name, version] as const)),
      ...Object.entries(downloads),
    ]);
  const [then, now] = [versionsIn(before), versionsIn(after)];
  return [...new Set([...then.keys(), ...now.keys()])]
    .filter((name) => then.get(name) !== now.get(name))
    .map((name) => `  ${name} ${then.get(name) ?? 'none'} -> ${now.get(name) ?? 'none'}`);
}

/** A guest chooses its files' names, so one with a line break must not pass for two. */
function section(heading: string, lines: string[]): string[] {
  return lines.length > 0 ? [heading, ...lines.map((line) => `  ${visible(line.replaceAll('\n', '\\x0a'))}`)] : [];
}

export function howToUndo({ name }: { name: string }): string {
  return `To undo this, run: gilt image rollback ${name}`;
}
