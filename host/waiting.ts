import { setTimeout as sleep } from 'node:timers/promises';
import type { ErrorDetails } from './errors.js';
import { GiltError, hasCode } from './errors.js';
import { formatDuration } from './units.js';

export interface Deadline {
  /** Completes "Timed out waiting for …". */
  what: string;
  timeoutMs: number;
  signal?: AbortSignal;
}

/** Calls `attempt` until it returns something. The pause grows with the wait, so short waits end promptly. */
export async function poll<T>(
  deadline: Deadline & { minPauseMs?: number },
  attempt: () => Promise<T | undefined | false>,
): Promise<T> {
  const started = performance.now();
  for (;;) {
    deadline.signal?.throwIfAborted();
    const result = await attempt();
    if (result !== undefined && result !== false) return result;
    const waited = performance.now() - started;
    if (waited > deadline.timeoutMs) throw timedOut(deadline);
    await sleep(Math.max(Math.min(2 + waited / 20, 200), deadline.minPauseMs ?? 0));
  }
}

/** Stops waiting for `work` at the deadline. It does not stop the work. */
export async function within<T>(deadline: Deadline, work: Promise<T>): Promise<T> {
  const { signal } = deadline;
  let timer: NodeJS.Timeout | undefined;
  let onAbort = (): void => {};
  const interrupted = new Promise<never>((_, reject) => {
    timer = setTimeout(() => reject(timedOut(deadline)), deadline.timeoutMs);
    onAbort = () => reject(signal?.reason);
    if (signal?.aborted) onAbort();
    signal?.addEventListener('abort', onAbort);
  });
  try {
    return await Promise.race([work, interrupted]);
  } finally {
    clearTimeout(timer);
    signal?.removeEventListener('abort', onAbort);
  }
}

/** Gives `work` one signal for the deadline's time and its signal, so that they bound all of its steps together. */
export async function bounded<T>(deadline: Deadline, work: (signal: AbortSignal) => Promise<T>): Promise<T> {
  const late = new AbortController();
  const timer = setTimeout(() => late.abort(timedOut(deadline)), deadline.timeoutMs);
  const signal = AbortSignal.any([late.signal, ...(deadline.signal ? [deadline.signal] : [])]);
  try {
    return await work(signal);
  } catch (error) {
    throw signal.aborted ? signal.reason : error;
  } finally {
    clearTimeout(timer);
  }
}

function timedOut({ what, timeoutMs }: Deadline): GiltError {
  return new GiltError('timeout', `Timed out after ${formatDuration(timeoutMs)} waiting for ${what}`);
}

/** For `catch`: adds to a timeout what may explain it. */
export function explainTimeout(details: () => Promise<ErrorDetails>): (error: GiltError) => Promise<never> {
  return async (error) => {
    throw hasCode(error, 'timeout') ? new GiltError('timeout', error.message, await details()) : error;
  };
}
