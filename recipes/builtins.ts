import { readdir, readFile } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { GiltError } from '../host/errors.js';
import { packageFile } from '../host/package-files.js';
import { quote } from './mistakes.js';
import { suggest } from './suggestions.js';

export type BuiltinKind = 'recipe' | 'fragment';

export interface Builtin {
  name: string;
  kind: BuiltinKind;
  description: string;
}

const EXTENSION = '.yaml';
const KINDS: BuiltinKind[] = ['recipe', 'fragment'];
const FOLDERS: Record<BuiltinKind, string> = {
  recipe: packageFile('recipes', 'library'),
  fragment: packageFile('recipes', 'library', 'fragments'),
};

/** Recipes first, then fragments, each by name. */
export async function listBuiltins(): Promise<Builtin[]> {
  // Loaded here so that commands which only look up a name do not pay for the parser.
  const { parse } = await import('yaml');
  const builtins: Builtin[] = [];
  for (const kind of KINDS) {
    for (const name of await builtinNames(kind)) {
      const text = await readFile(builtinPath(kind, name), 'utf8');
      const { description = '' }: { description?: string } = parse(text, { schema: 'failsafe' });
      builtins.push({ name, kind, description: description.trim() });
    }
  }
  return builtins;
}

export async function isBuiltinRecipe(name: string): Promise<boolean> {
  return (await builtinNames('recipe')).includes(name);
}

/** The YAML of a built-in recipe or fragment. */
export async function builtinText(name: string): Promise<string> {
  const known: string[] = [];
  for (const kind of KINDS) {
    const names = await builtinNames(kind);
    if (names.includes(name)) return readFile(builtinPath(kind, name), 'utf8');
    known.push(...names);
  }
  throw new GiltError(
    'not-found',
    `no built-in recipe or fragment is named ${quote(name)}; ${suggest(name, known, 'names')}`,
  );
}

export async function builtinNames(kind: BuiltinKind): Promise<string[]> {
  const files = await readdir(FOLDERS[kind]);
  return files
    .filter((file) => file.endsWith(EXTENSION))
    .map((file) => basename(file, EXTENSION))
    .sort();
}

export function builtinPath(kind: BuiltinKind, name: string): string {
  return join(FOLDERS[kind], name + EXTENSION);
}
