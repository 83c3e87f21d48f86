#!/usr/bin/env node
import { CommanderError } from 'commander';
import { EXIT_USAGE } from './exit.js';
import { createProgram } from './program.js';

// A reader such as `head` may leave early. Commands that stream see that for themselves.
for (const stream of [process.stdout, process.stderr]) stream.on('error', () => {});

createProgram()
  .parseAsync()
  .catch((error) => {
    if (!(error instanceof CommanderError)) console.error(error);
    process.exitCode = error instanceof CommanderError ? error.exitCode && EXIT_USAGE : 1;
  });
