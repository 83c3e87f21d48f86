import type { Command } from 'commander';

/** Flags that docs/commands.md explains once. */
const EVERYWHERE = ['--help', '--verbose', '--format'];

/** docs/cli.md: every command with its flags, as `--help` gives them. */
export function describeCommands(program: Command): string {
  const intro = [
    '# Command reference',
    'This is `--help` for every command, written by `npm run docs`. [Commands](commands.md) has the JSON, exit codes and\nenvironment. All take `--verbose`, and all that report something take `--format table|json`.',
  ];
  return `${[...intro, ...sectionsBelow(program)].join('\n\n')}\n`;
}

function sectionsBelow(parent: Command): string[] {
  const help = parent.createHelp();
  return help
    .visibleCommands(parent)
    .filter((command) => command.name() !== 'help')
    .flatMap((command) => [
      ...(parent.parent ? [] : [`## ${command.name()}`]),
      ...(!parent.parent && isOnlyGroup(command) ? [] : [describe(command)]),
      ...sectionsBelow(command),
    ]);
}

/** `runs` has subcommands, and is also a command by itself. */
function isOnlyGroup(command: Command): boolean {
  return command.commands.length > 0 && command.name() !== 'runs';
}

function describe(command: Command): string {
  const help = command.createHelp();
  const flags = help.visibleOptions(command).filter(({ long = '' }) => !EVERYWHERE.includes(long));
  const rows = [
    ...help
      .visibleArguments(command)
      .map((argument) => [help.argumentTerm(argument), help.argumentDescription(argument)]),
    ...flags.map((option) => [help.optionTerm(option), help.optionDescription(option)]),
  ];
  const width = Math.max(...rows.map(([term = '']) => term.length));
  const lines = rows.map(([term = '', meaning]) => `  ${term.padEnd(width)}  ${meaning}`.trimEnd());
  return [
    '```text',
    help.commandUsage(command),
    `  ${command.description()}`,
    ...(lines.length > 0 ? ['', ...lines] : []),
    '```',
  ].join('\n');
}
