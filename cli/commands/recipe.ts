import type { Command } from 'commander';
import { withRecipeFlags } from '../flags.js';
import { onRun } from '../session.js';
import { table } from '../text.js';

export function addRecipeCommands(program: Command): void {
  const recipe = program.command('recipe').description('check recipes and read the built-in ones');

  const check = withRecipeFlags(
    recipe.command('check <recipe>').description('report all mistakes; as JSON, print the resolved recipe'),
  );
  onRun(check, async ({ gilt, report }, source: string, flags: { platform?: string; var?: Record<string, string> }) => {
    const resolved = await gilt.recipes.check(source, { platform: flags.platform, vars: flags.var });
    const { name, platform = "its base's platform", steps } = resolved;
    await report(
      resolved,
      `${name} is valid: ${steps.length} ${steps.length === 1 ? 'step' : 'steps'} for ${platform}`,
    );
  });

  onRun(recipe.command('list').description('list the built-in recipes and fragments'), async ({ gilt, report }) => {
    const builtins = await gilt.recipes.list();
    await report(
      builtins,
      table([
        ['NAME', 'KIND', 'DESCRIPTION'],
        ...builtins.map(({ name, kind, description }) => [name, kind, description]),
      ]),
    );
  });

  onRun(
    recipe.command('show <name>').description('print a built-in recipe or fragment'),
    async ({ gilt, report }, name: string) => {
      const text = await gilt.recipes.show(name);
      await report({ name, text }, text);
    },
  );
}
