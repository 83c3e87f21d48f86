import { appendFileSync, mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { HeadAndTail } from '../../host/capped-logs.js';
import { diskFull, explainFullDisk, isDiskFull } from '../../host/disk-space.js';
import { detailsOf, GiltError, messageOf } from '../../host/errors.js';
import type { Paths } from '../../host/paths.js';
import type { OnProgress, ProgressEvent } from '../../host/progress.js';
import { formatDuration } from '../../host/units.js';

/** What a container, and a VM, says when the host's disk is full. */
const WRITE_ERROR = /no space left|input\/output error/i;

export function newLogFile(paths: Paths, name: string): string {
  mkdirSync(paths.logs, { recursive: true });
  return join(paths.logs, `${name}-${new Date().toISOString().replace(/[-:.]/g, '')}.log`);
}

/** Keeps a build's progress in a file on its way to the caller, and knows which step failed. */
export class BuildLog {
  readonly file: string;
  readonly #forward: OnProgress | undefined;
  readonly #paths: Paths;
  #failedStep: string | undefined;
  #wasDiskFull = false;
  /** Each step has its own, so that a flood hides no later step. */
  #output = new HeadAndTail();

  constructor(paths: Paths, name: string, forward: OnProgress | undefined) {
    this.file = newLogFile(paths, name);
    this.#forward = forward;
    this.#paths = paths;
  }

  readonly onProgress: OnProgress = (event) => {
    const hasFailed = event.type === 'step-end' && event.outcome === 'failed';
    if (hasFailed) this.#failedStep = event.title;
    // Now, since clearing up frees the space again.
    if (hasFailed || (event.type === 'output' && WRITE_ERROR.test(event.line)))
      this.#wasDiskFull ||= isDiskFull(this.#paths);
    this.#append(describe(event), event.type === 'output');
    this.#forward?.(event);
  };

  /** `error` with the name of its step and the path of this log. */
  explain(error: unknown, more?: string): GiltError {
    const cause = this.#wasDiskFull ? diskFull(this.#paths, error) : explainFullDisk(this.#paths, error);
    const { code = 'step-failed', hint, output } = detailsOf(cause);
    const message = this.#failedStep ? `The step "${this.#failedStep}" failed. ${messageOf(cause)}` : messageOf(cause);
    this.#append(message);
    // A step's own output is in the log already.
    if (output && !this.#failedStep) this.#append(output);
    // The advice to reset an overlay does not fit a build.
    const advice = [code !== 'machine-died' && hint, more, `The whole log is in ${this.file}`]
      .filter(Boolean)
      .join('\n');
    return new GiltError(code === 'guest-failed' ? 'step-failed' : code, message, { hint: advice, output, cause });
  }

  #append(line: string, isOutput = false): void {
    const bytes = Buffer.from(`${line}\n`);
    const kept = isOutput ? this.#output.take(bytes) : Buffer.concat([this.#output.rest(), bytes]);
    if (!isOutput) this.#output = new HeadAndTail();
    try {
      if (kept.length > 0) appendFileSync(this.file, kept);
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
