import { appendFileSync, mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { GiltError, messageOf } from '../host/errors.js';
import type { Paths } from '../host/paths.js';
import type { OnProgress, ProgressEvent } from '../host/progress.js';
import { formatDuration } from '../host/units.js';

export function newLogFile(paths: Paths, name: string): string {
  const folder = join(paths.state, 'logs');
  mkdirSync(folder, { recursive: true });
  return join(folder, `${name}-${new Date().toISOString().replace(/[-:.]/g, '')}.log`);
}

/** Keeps a build's progress in a file on its way to the caller, and knows which step failed. */
export class BuildLog {
  readonly file: string;
  readonly #forward: OnProgress | undefined;
  #failedStep: string | undefined;

  constructor(paths: Paths, name: string, forward: OnProgress | undefined) {
    this.file = newLogFile(paths, name);
    this.#forward = forward;
  }

  readonly onProgress: OnProgress = (event) => {
    if (event.type === 'step-end' && event.outcome === 'failed') this.#failedStep = event.title;
    this.#append(describe(event));
    this.#forward?.(event);
  };

  /** `error` with the name of its step and the path of this log. */
  explain(cause: unknown, more?: string): GiltError {
    const { code = 'step-failed', hint, output } = cause instanceof GiltError ? cause : ({} as Partial<GiltError>);
    const message = this.#failedStep ? `The step "${this.#failedStep}" failed. ${messageOf(cause)}` : messageOf(cause);
    this.#append(message);
    // The advice to reset an overlay does not fit a build.
    const advice = [code !== 'machine-died' && hint, more, `The whole log is in ${this.file}`]
      .filter(Boolean)
      .join('\n');
    return new GiltError(code === 'guest-failed' ? 'step-failed' : code, message, { hint: advice, output, cause });
  }

  #append(line: string): void {
    try {
      appendFileSync(this.file, `${line}\n`);
    } catch {
      // This runs inside stream callbacks. A full disk fails the step itself, with a better message.
    }
  }
}

function describe(event: ProgressEvent): string {
  if (event.type === 'output') return `  ${event.line}`;
  if (event.type === 'notice') return event.message;
  return event.type === 'step-start' ? `> ${event.title}` : `< ${event.outcome} in ${formatDuration(event.elapsedMs)}`;
}
