import { formatSize } from '../host/units.js';
import { LIMITS } from './limits.js';
import { quote } from './mistakes.js';
import { Blank, Reported } from './shapes.js';
import type { KeyPath, SourceFile } from './source-file.js';
import { suggest } from './suggestions.js';
import type { TextTree, Tree } from './tree.js';

export interface Variables {
  values: ReadonlyMap<string, string>;
  /** False when a file that may declare more could not be read, so that no name can be called unknown. */
  complete: boolean;
}

const NULL_SPELLINGS = new Set(['', '~', 'null', 'Null', 'NULL']);
const OPENING = /\$\{\{/g;
const REFERENCE = /\$\$\{\{|\$\{\{(?:\s*vars\.([\w-]+)\s*\}\})?/g;
const ESCAPED_OPENING = '$${{';

/** A whole file as the schema reads it. An empty file has no keys, and `x-` keys only hold anchors. */
export function fileToData(file: SourceFile, root: Tree, variables: Variables): unknown {
  if (root.kind !== 'map') return root.kind === 'text' && root.text === '' ? {} : toData(file, root, [], variables);
  const entries = new Map([...root.entries].filter(([key]) => !key.startsWith('x-')));
  return toData(file, { ...root, entries }, [], variables);
}

/** Plain data with the variables filled in. A value that cannot be is reported here and becomes `Reported`. */
export function toData(file: SourceFile, root: Tree, rootPath: KeyPath, variables: Variables): unknown {
  let room: number = LIMITS.expandedText;

  function convert(tree: Tree, path: KeyPath): unknown {
    if (tree.kind === 'list') return tree.items.map((item, index) => convert(item, [...path, index]));
    if (tree.kind === 'map') {
      return Object.fromEntries([...tree.entries].map(([key, { value }]) => [key, convert(value, [...path, key])]));
    }
    if (!tree.quoted && NULL_SPELLINGS.has(tree.text)) return new Blank(tree.text);
    if (room < 0) return Reported;
    const pieces = path[0] === 'vars' ? [tree.text] : fillIn(file, tree, path, variables);
    for (const piece of pieces ?? [tree.text]) room -= piece.length;
    if (room >= 0) return pieces?.join('') ?? Reported;
    file.report(tree.start, path, `aliases and variables expand the file past ${formatSize(LIMITS.expandedText)}`);
    return Reported;
  }

  return convert(root, rootPath);
}

/** In pieces, so that the size of the result is known before it is built. */
function fillIn(file: SourceFile, tree: TextTree, path: KeyPath, variables: Variables): string[] | undefined {
  // Quotes and indentation shift offsets, but the nth opening in the value is the nth in the file.
  const openings = Array.from(file.text.slice(tree.start, tree.end).matchAll(OPENING), ({ index }) => index);
  const pieces: string[] = [];
  let consumed = 0;
  let filled = true;
  for (const [nth, { 0: written, 1: name, index }] of [...tree.text.matchAll(REFERENCE)].entries()) {
    const value = written === ESCAPED_OPENING ? '${{' : name && variables.values.get(name);
    pieces.push(tree.text.slice(consumed, index), value ?? '');
    consumed = index + written.length;
    if (value !== undefined) continue;
    filled = false;
    const offset = tree.start + (openings[nth] ?? 0);
    if (!name) file.report(offset, path, malformed(tree.text.slice(index, index + 100)));
    else if (variables.complete) file.report(offset, path, unknownVariable(name, [...variables.values.keys()]));
  }
  return filled ? [...pieces, tree.text.slice(consumed)] : undefined;
}

export function unknownVariable(name: string, declared: string[]): string {
  return `unknown variable ${quote(name)}; ${suggest(name, declared, 'declared variables')}`;
}

function malformed(text: string): string {
  const [found = text] = /^.*?(?:\}\}|$)/m.exec(text) ?? [];
  return `expected \${{ vars.NAME }}, found ${quote(found)}; write ${ESCAPED_OPENING} for a literal \${{`;
}
