import { formatSize } from './units.js';

/** Steps never overlap, and `output` belongs to the step that is open. */
export type ProgressEvent =
  | { type: 'step-start'; title: string }
  | { type: 'output'; line: string }
  | { type: 'step-end'; title: string; outcome: 'done' | 'cached' | 'failed'; elapsedMs: number }
  | { type: 'notice'; message: string };

export type OnProgress = (event: ProgressEvent) => void;

export interface CallOptions {
  onProgress?: OnProgress;
  signal?: AbortSignal;
}

export async function inStep<T>(
  title: string,
  { onProgress, signal }: CallOptions,
  work: () => Promise<T>,
): Promise<T> {
  signal?.throwIfAborted();
  const started = performance.now();
  let outcome: 'done' | 'failed' = 'failed';
  onProgress?.({ type: 'step-start', title });
  try {
    const result = await work();
    outcome = 'done';
    return result;
  } finally {
    onProgress?.({ type: 'step-end', title, outcome, elapsedMs: performance.now() - started });
  }
}

export function notify({ onProgress }: CallOptions, message: string): void {
  onProgress?.({ type: 'notice', message });
}

export function reportCached(title: string, { onProgress }: CallOptions): void {
  onProgress?.({ type: 'step-start', title });
  onProgress?.({ type: 'step-end', title, outcome: 'cached', elapsedMs: 0 });
}

const METER_INTERVAL_MS = 1000;

/** Reports a long transfer once a second. */
export class TransferMeter {
  readonly #onProgress: OnProgress | undefined;
  readonly #total: number | undefined;
  #had: number;
  readonly #started = performance.now();
  #gained = 0;
  #reportedAt = this.#started;

  constructor(onProgress: OnProgress | undefined, total: number | undefined, had = 0) {
    this.#onProgress = onProgress;
    this.#total = total;
    this.#had = had;
  }

  add(bytes: number): void {
    this.#gained += bytes;
    if (performance.now() - this.#reportedAt >= METER_INTERVAL_MS) this.#report();
  }

  /** For bytes that need not move, and so say nothing of the rate. */
  skip(bytes: number): void {
    this.#had += bytes;
  }

  finish(): void {
    if (this.#gained > 0) this.#report();
  }

  #report(): void {
    this.#reportedAt = performance.now();
    const [done, total] = [this.#had + this.#gained, this.#total];
    const rate = Math.max((this.#gained * 1000) / (this.#reportedAt - this.#started), 1);
    const line = total
      ? `${formatSize(done)} of ${formatSize(total)}, ${formatSize(rate)}/s, ${Math.ceil((total - done) / rate)} s left`
      : `${formatSize(done)}, ${formatSize(rate)}/s`;
    this.#onProgress?.({ type: 'output', line });
  }
}
