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

export function reportCached(title: string, { onProgress }: CallOptions): void {
  onProgress?.({ type: 'step-start', title });
  onProgress?.({ type: 'step-end', title, outcome: 'cached', elapsedMs: 0 });
}
