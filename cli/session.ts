import { constants } from 'node:os';
import { type Command, Option } from 'commander';
import { Gilt } from '../api/gilt.js';
import { GiltError, hasCode, messageOf } from '../host/errors.js';
import type { CallOptions } from '../host/progress.js';
import { Progress } from './progress.js';

export const EXIT_FAILURE = 1;
export const EXIT_USAGE = 2;
export const EXIT_INTERRUPTED = 130;
/** For commands whose other codes are the guest's. */
export const EXIT_GILT_FAILED = 125;

/** What a command's action works with. */
export interface Session {
  gilt: Gilt;
  /** Progress on stderr, and a signal that Ctrl-C aborts. */
  call: Required<CallOptions>;
  isJson: boolean;
  /** Prints a result to stdout, as JSON or as `text`. */
  report(value: unknown, text: string): Promise<void>;
}

interface ActionOptions {
  failureCode?: number;
  /** For a command that has no `--format`. */
  plain?: boolean;
}

/** Gives `command` its action, with the flags, output and error handling that all commands share. */
export function onRun<Args extends unknown[]>(
  command: Command,
  action: (session: Session, ...args: Args) => Promise<void>,
  { failureCode = EXIT_FAILURE, plain = false }: ActionOptions = {},
): void {
  if (!plain)
    command.addOption(
      new Option('--format <format>', 'how to print the result').choices(['table', 'json']).default('table'),
    );
  command.option('--verbose', 'show stack traces');
  command.action(async (...args) => {
    const { format, verbose } = command.optsWithGlobals();
    const progress = new Progress();
    const signal = abortOnInterrupt();
    const report = async (value: unknown, text: string): Promise<void> => {
      await progress.settled();
      const output = format === 'json' ? JSON.stringify(value, null, 2) : text;
      if (output) process.stdout.write(output.endsWith('\n') ? output : `${output}\n`);
    };
    try {
      const session = {
        gilt: await Gilt.open(),
        call: { onProgress: progress.show, signal },
        isJson: format === 'json',
        report,
      };
      await action(session, ...(args as Args));
    } catch (error) {
      await progress.settled();
      if (signal.aborted) process.exitCode = 128 + constants.signals[signal.reason.cause as NodeJS.Signals];
      else if (hasCode(error, 'EPIPE')) process.exitCode = 128 + constants.signals.SIGPIPE;
      else {
        printError(error, verbose);
        process.exitCode = hasCode(error, 'usage', 'bad-recipe') ? EXIT_USAGE : failureCode;
      }
    }
  });
}

/** Under npm one Ctrl-C comes twice: from the terminal, and passed on by npm. */
const ECHO_MS = 300;
let interruptedAt = -Infinity;

/** The first interrupt lets the command clear up. The second finds no handler and ends the process. */
export function abortOnInterrupt(): AbortSignal {
  const controller = new AbortController();
  for (const name of ['SIGINT', 'SIGTERM', 'SIGHUP'] as const) {
    process.on(name, function onSignal(): void {
      if (performance.now() - interruptedAt < ECHO_MS) return;
      interruptedAt = performance.now();
      setTimeout(() => process.off(name, onSignal), ECHO_MS).unref();
      controller.abort(new Error('Interrupted', { cause: name }));
    });
  }
  return controller.signal;
}

export function printError(error: unknown, verbose: boolean): void {
  const { output, hint } = error instanceof GiltError ? error : ({} as Partial<GiltError>);
  // A recipe's mistakes start with their file, where editors look for it.
  const prefix = error instanceof GiltError && 'mistakes' in error ? '' : 'gilt: ';
  const lines = [prefix + messageOf(error), output?.replace(/^/gm, '  | '), hint];
  console.error(lines.filter(Boolean).join('\n'));
  if (verbose) console.error(error);
}
