import { inspect } from 'node:util';
import { detailsOf, GiltError, messageOf } from '../host/errors.js';
import { visible } from './text.js';

export const EXIT_FAILURE = 1;
export const EXIT_USAGE = 2;
export const EXIT_INTERRUPTED = 130;
/** For commands whose other codes are the guest's. */
export const EXIT_GILT_FAILED = 125;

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
  const { output, hint } = detailsOf(error);
  // A recipe's mistakes start with their file, where editors look for it.
  const prefix = error instanceof GiltError && 'mistakes' in error ? '' : 'gilt: ';
  const lines = [prefix + messageOf(error), output?.replace(/^/gm, '  | '), hint];
  console.error(visible(lines.filter(Boolean).join('\n')));
  if (verbose) console.error(visible(inspect(error)));
}
