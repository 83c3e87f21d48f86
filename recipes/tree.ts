import { type Alias, type Document, isAlias, isMap, isScalar, isSeq, type Node, visit, type YAMLMap } from 'yaml';
import { LIMITS } from './limits.js';
import { quote } from './mistakes.js';
import type { KeyPath, SourceFile } from './source-file.js';
import { parseYaml, TOO_DEEP, TOO_MANY_VALUES } from './syntax.js';

/** A YAML value with its aliases and merge keys resolved. `start` and `end` are offsets in the file. */
export type Tree = TextTree | ListTree | MapTree;
export type TextTree = { kind: 'text'; start: number; end: number; text: string; quoted: boolean };
export type ListTree = { kind: 'list'; start: number; items: Tree[] };
export type MapTree = { kind: 'map'; start: number; entries: Map<string, { keyStart: number; value: Tree }> };

const HARMLESS_TAG = /^tag:yaml\.org,2002:(str|int|float|bool|null|seq|map|merge)$/;

/** Undefined, with the mistakes reported, when the file is not YAML or is past a limit. */
export function readTree(file: SourceFile): Tree | undefined {
  const document = parseYaml(file);
  if (!document) return undefined;
  try {
    return new TreeReader(file, document).read(document.contents, 0, [], 0);
  } catch (error) {
    if (!(error instanceof Unreadable)) throw error;
    file.report(error.offset, [], error.message);
    return undefined;
  }
}

/** Where the value at `path` starts, or its key. A missing or empty value is blamed on the nearest key. */
export function locate(root: Tree, path: KeyPath, part: 'key' | 'value'): number {
  let tree = root;
  let keyStart = root.start;
  for (const key of path) {
    const entry = tree.kind === 'map' ? tree.entries.get(String(key)) : undefined;
    const child = tree.kind === 'list' ? tree.items[Number(key)] : entry?.value;
    if (!child) return keyStart;
    keyStart = entry?.keyStart ?? child.start;
    tree = child;
  }
  return part === 'key' || (tree.kind === 'text' && tree.start === tree.end) ? keyStart : tree.start;
}

class Unreadable extends Error {
  readonly offset: number;

  constructor(offset: number, message: string) {
    super(message);
    this.offset = offset;
  }
}

class TreeReader {
  readonly #file: SourceFile;
  readonly #targets: Map<Alias, Node>;
  #values = 0;

  constructor(file: SourceFile, document: Document) {
    this.#file = file;
    this.#targets = resolveAliases(document);
  }

  read(written: unknown, fallbackStart: number, path: KeyPath, depth: number): Tree {
    const node = isAlias(written) ? this.#targets.get(written) : written;
    if (!isScalar(node) && !isSeq(node) && !isMap(node)) {
      return { kind: 'text', start: fallbackStart, end: fallbackStart, text: '', quoted: false };
    }
    const [start, end] = node.range ?? [fallbackStart, fallbackStart];
    if (depth > LIMITS.nesting) throw new Unreadable(start, TOO_DEEP);
    if (++this.#values > LIMITS.values) throw new Unreadable(start, TOO_MANY_VALUES);
    // YAML would silently drop the "!" of `! grep …`, which reverses the command.
    if (node.tag && !HARMLESS_TAG.test(node.tag)) {
      this.#file.report(start, path, `YAML reads ${quote(node.tag)} as a tag; put text that starts with "!" in quotes`);
    }
    if (isMap(node)) return this.#readMap(node, start, path, depth + 1);
    if (isSeq(node)) {
      const items = node.items.map((item, index) => this.read(item, start, [...path, index], depth + 1));
      return { kind: 'list', start, items };
    }
    const quoted = node.type !== 'PLAIN' || node.tag === 'tag:yaml.org,2002:str';
    return { kind: 'text', start, end, text: node.source ?? '', quoted };
  }

  #readMap(node: YAMLMap, start: number, path: KeyPath, depth: number): MapTree {
    const entries: MapTree['entries'] = new Map();
    const merged: Tree[] = [];
    for (const pair of node.items) {
      const key = this.read(pair.key, start, path, depth);
      if (key.kind !== 'text') {
        this.#file.report(key.start, path, 'a key must be text; put text that starts with "{" or "[" in quotes');
      } else if (key.text === '<<' && !key.quoted) {
        const value = this.read(pair.value, key.start, path, depth);
        merged.push(...(value.kind === 'list' ? value.items : [value]));
      } else {
        const keyPath = [...path, key.text];
        const first = entries.get(key.text);
        if (first) {
          const { line } = this.#file.positionOf(first.keyStart);
          this.#file.report(key.start, keyPath, `duplicate key; it is already set on line ${line}`);
        } else {
          entries.set(key.text, { keyStart: key.start, value: this.read(pair.value, key.start, keyPath, depth) });
        }
      }
    }
    for (const source of merged) {
      if (source.kind !== 'map') this.#file.report(source.start, path, '"<<" can only merge keys and values');
      else for (const [key, entry] of source.entries) if (!entries.has(key)) entries.set(key, entry);
    }
    return { kind: 'map', start, entries };
  }
}

/** One pass for all aliases: `Alias.resolve` walks the whole document for each. */
function resolveAliases(document: Document): Map<Alias, Node> {
  const anchors = new Map<string, Node>();
  const targets = new Map<Alias, Node>();
  visit(document, {
    Value(_key, node) {
      if (node.anchor) anchors.set(node.anchor, node);
    },
    Alias(_key, alias, ancestors) {
      const [offset] = alias.range ?? [0];
      const name = quote(`*${alias.source}`);
      const target = anchors.get(alias.source);
      if (!target) {
        throw new Unreadable(offset, `the alias ${name} has no anchor before it; if it is text, put it in quotes`);
      }
      if (ancestors.includes(target)) throw new Unreadable(offset, `the alias ${name} is inside its own anchor`);
      if (targets.size === LIMITS.aliases) {
        throw new Unreadable(offset, `the file has more than ${LIMITS.aliases} aliases`);
      }
      targets.set(alias, target);
    },
  });
  return targets;
}
