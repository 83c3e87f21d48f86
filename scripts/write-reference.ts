import { writeFile } from 'node:fs/promises';
import { createProgram } from '../cli/program.js';
import { packageFile } from '../host/package-files.js';
import { describeCommands } from './reference.js';

await writeFile(packageFile('docs/cli.md'), describeCommands(createProgram()));
