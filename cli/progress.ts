import type { OnProgress, ProgressEvent } from '../host/progress.js';
import { formatDuration } from '../host/units.js';
import { visible } from './text.js';

type StepEnd = Extract<ProgressEvent, { type: 'step-end' }>;

interface LiveStep {
  print?: (line: string) => void;
  end(event: StepEnd): void;
}

const LIVE_LINES = 6;

/** Shows progress on stderr: live on a terminal, and as plain lines anywhere else. */
export class Progress {
  readonly #isLive = process.stderr.isTTY === true && process.env.TERM !== 'dumb';
  readonly #told = new Set<string>();
  #step: LiveStep | undefined;
  #queue: Promise<unknown> = Promise.resolve();

  readonly show: OnProgress = (event) => {
    if (event.type === 'notice') this.#tell(event.message);
    else if (!this.#isLive) plainProgress(event);
    else if (event.type === 'step-start') this.#startLive(visible(event.title));
    else if (event.type === 'output') this.#step?.print?.(visible(event.line));
    else this.#step?.end(event);
  };

  /** Resolves once all is drawn, so that other output comes after it. */
  async settled(): Promise<void> {
    await this.#queue;
  }

  #tell(message: string): void {
    if (this.#told.has(message)) return;
    this.#told.add(message);
    this.#queue = this.#queue.then(() => console.error(visible(message)));
  }

  /** One list for each step, since the steps are not known beforehand. */
  #startLive(title: string): void {
    const step: LiveStep = { end() {} };
    const ended = new Promise<StepEnd>((resolve) => {
      step.end = resolve;
    });
    this.#step = step;
    this.#queue = this.#queue.then(async () => {
      const { Listr, ListrLogger, ProcessOutput } = await import('listr2');
      const logger = new ListrLogger({
        useIcons: true,
        processOutput: new ProcessOutput(process.stderr, process.stderr),
      });
      const list = new Listr([], {
        forceTTY: true,
        exitOnError: false,
        registerSignalListeners: false,
        rendererOptions: { logger, formatOutput: 'truncate', showErrorMessage: false },
      });
      list.add({
        title,
        rendererOptions: { outputBar: LIVE_LINES },
        async task(_context, task) {
          step.print = (line) => {
            task.output = line;
          };
          const event = await ended;
          task.title = `${title} (${outcomeOf(event)})`;
          if (event.outcome === 'failed') throw new Error(title);
        },
      });
      await list.run();
    });
  }
}

/** For a log that no terminal shows. */
export function plainProgress(event: ProgressEvent): void {
  console.error(visible(event.type === 'notice' ? event.message : plainLine(event)));
}

function plainLine(event: Exclude<ProgressEvent, { type: 'notice' }>): string {
  if (event.type === 'output') return `    ${event.line}`;
  return event.type === 'step-start'
    ? `> ${event.title}`
    : `  ${event.outcome === 'done' ? 'done in ' : ''}${outcomeOf(event)}`;
}

function outcomeOf({ outcome, elapsedMs }: StepEnd): string {
  return outcome === 'done' ? formatDuration(elapsedMs) : outcome;
}
