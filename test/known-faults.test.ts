import { readFileSync } from 'node:fs';
import { expect, it } from 'vitest';
import { packageFile } from '../host/package-files.js';

it('has each test that known-faults.md names', () => {
  const read = (file) => readFileSync(packageFile('test', file), 'utf8');
  const rows = [...read('known-faults.md').matchAll(/^\| \d+ .*\| (\S+\.ts) +\| (.*?) +\|$/gm)];
  expect(rows).toHaveLength(30);
  expect(rows.filter(([, file, title]) => !read(file).includes(title)).map(([row]) => row)).toEqual([]);
});
