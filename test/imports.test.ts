import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join, normalize } from 'node:path';
import { expect, it } from 'vitest';
import { packageFile } from '../host/package-files.js';

const FOLDERS = ['cli', 'server', 'api', 'builders', 'overlays', 'recipes', 'registry', 'host'];

const sources = FOLDERS.flatMap((folder) =>
  readdirSync(packageFile(folder), { recursive: true })
    .filter((name) => name.endsWith('.ts'))
    .map((name) => join(folder, name)),
);
const textOf = (file) => readFileSync(packageFile(file), 'utf8');
const resolveFrom = (file, target) =>
  target.startsWith('.') ? normalize(join(dirname(file), target)).replace(/js$/, 'ts') : target;
const importsOf = (file, pattern) => [...textOf(file).matchAll(pattern)].map((match) => resolveFrom(file, match[1]));
const rank = (file) => FOLDERS.indexOf(file.split('/')[0]);

it('has imports that point only down the list of folders', () => {
  const edges = sources.flatMap((file) =>
    importsOf(file, /(?:from |import\()'(\.[^']+)'/g).map((target) => [file, target]),
  );
  expect(edges.length).toBeGreaterThan(100);
  expect(edges.filter(([file, target]) => rank(target) < rank(file))).toEqual([]);
});

it('prints and sets exit codes only in cli/', () => {
  const printing = sources.filter((file) => /console\.\w+\(|process\.(stdout|stderr|exit)|listr2/.test(textOf(file)));
  expect(new Set(printing.map((file) => file.split('/')[0]))).toEqual(new Set(['cli']));
});

it('loads no library but commander before a command needs it', () => {
  const loaded = new Set(['cli/main.ts']);
  for (const file of loaded) {
    if (file.endsWith('.ts'))
      for (const target of importsOf(file, /^import (?!type )[^;]*? from '([^']+)'/gm)) loaded.add(target);
  }
  expect(loaded).toContain('registry/local/store.ts');
  expect([...loaded].filter((name) => !name.endsWith('.ts') && !name.startsWith('node:'))).toEqual(['commander']);
});
