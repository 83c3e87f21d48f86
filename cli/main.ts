#!/usr/bin/env node
import { createRequire } from 'node:module';
import { Command, CommanderError } from 'commander';
import { EXIT_USAGE } from './session.js';

const { version } = createRequire(import.meta.url)('gilt/package.json') as { version: string };

const program = new Command('gilt')
  .description('Golden desktop images from recipes, with throw-away overlays that reset in a moment')
  .version(version)
  .option('--verbose', 'show stack traces')
  // `image create` has a --version of its own.
  .enablePositionalOptions()
  .showHelpAfterError('Add --help to see how to call it.')
  .exitOverride();

const GROUPS = {
  image: async () => (await import('./commands/image.js')).addImageCommands,
  overlay: async () => (await import('./commands/overlay.js')).addOverlayCommands,
  run: async () => (await import('./commands/run.js')).addRunCommands,
  recipe: async () => (await import('./commands/recipe.js')).addRecipeCommands,
  platform: async () => (await import('./commands/host.js')).addHostCommands,
};

// Loading only the group that is called shortens every start.
const groups = Object.entries(GROUPS);
const called = groups.filter(([name]) => name === process.argv[2]);
for (const [, load] of called.length > 0 ? called : groups) (await load())(program);

// A reader such as `head` may leave early. Commands that stream see that for themselves.
for (const stream of [process.stdout, process.stderr]) stream.on('error', () => {});

try {
  await program.parseAsync();
} catch (error) {
  if (!(error instanceof CommanderError)) console.error(error);
  process.exitCode = error instanceof CommanderError ? error.exitCode && EXIT_USAGE : 1;
}
