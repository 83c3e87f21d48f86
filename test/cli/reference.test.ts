import { readFileSync } from 'node:fs';
import { expect, it } from 'vitest';
import { createProgram } from '../../cli/program.js';
import { packageFile } from '../../host/package-files.js';
import { describeCommands } from '../../scripts/reference.js';

it('has docs/cli.md as the commands give it; `npm run docs` writes it', () => {
  expect(readFileSync(packageFile('docs/cli.md'), 'utf8')).toBe(describeCommands(createProgram()));
});
