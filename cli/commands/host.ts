import { Argument, type Command } from 'commander';
import type { Check } from '../../api/doctor.js';
import { PLATFORM_NAMES, type PlatformName } from '../../registry/settings.js';
import { EXIT_FAILURE } from '../exit.js';
import { onRun } from '../session.js';
import { fields, table } from '../text.js';

export function addHostCommands(program: Command): void {
  const platform = program.command('platform').description('see what this host can build and run');

  onRun(platform.command('list', { isDefault: true }).description('list the platforms'), async ({ gilt, report }) => {
    const platforms = await gilt.platforms();
    const rows = Object.entries(platforms).map(([name, { status, description, untested }]) => [
      name,
      status,
      [description, untested].filter(Boolean).join('. '),
    ]);
    await report(platforms, table([['PLATFORM', 'STATUS', 'DESCRIPTION'], ...rows]));
  });

  const info = platform
    .command('info')
    .description('describe a platform')
    .addArgument(new Argument('<platform>').choices(PLATFORM_NAMES));
  onRun(info, async ({ gilt, report }, name: PlatformName) => {
    const found = (await gilt.platforms())[name];
    const head = fields({
      Platform: name,
      Description: found.description,
      Status: found.status,
      Untested: found.untested,
    });
    await report({ name, ...found }, `${head}\n\n${describeChecks(found.checks)}`);
  });

  onRun(program.command('doctor').description('check this host, and say what mends it'), async ({ gilt, report }) => {
    const checks = await gilt.doctor();
    await report(checks, describeChecks(checks));
    if (checks.some(({ status }) => status === 'failed')) process.exitCode = EXIT_FAILURE;
  });
}

function describeChecks(checks: Check[]): string {
  return table(
    checks.flatMap(({ name, status, detail, fix }) => [[status, name, detail], ...(fix ? [['', '', fix]] : [])]),
  );
}
