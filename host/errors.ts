/** Stable codes that programs may branch on. */
export type ErrorCode =
  | 'usage'
  | 'bad-recipe'
  | 'not-found'
  | 'conflict'
  | 'unsupported'
  | 'missing-program'
  | 'program-failed'
  | 'engine'
  | 'bad-store'
  | 'disk-full'
  | 'step-failed'
  | 'machine-died'
  | 'guest-failed'
  | 'download-failed'
  | 'not-locked'
  | 'mismatch'
  | 'bad-image'
  | 'registry'
  | 'cluster'
  | 'denied'
  | 'busy'
  | 'too-large'
  | 'timeout';

export interface ErrorDetails {
  /** The next step for the user. */
  hint?: string;
  /** The last lines from the program or machine that failed. */
  output?: string;
  cause?: unknown;
}

export class GiltError extends Error {
  override name = 'GiltError';
  readonly code: ErrorCode;
  readonly hint: string | undefined;
  readonly output: string | undefined;

  constructor(code: ErrorCode, message: string, { hint, output, cause }: ErrorDetails = {}) {
    super(message, { cause });
    this.code = code;
    this.hint = hint;
    this.output = output;
  }
}

export function hasCode(error: unknown, ...codes: string[]): boolean {
  return codes.includes((error as NodeJS.ErrnoException | undefined)?.code ?? '');
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** What a `GiltError` has beside its message. Another error has none of it. */
export function detailsOf(error: unknown): Partial<Pick<GiltError, 'code' | 'hint' | 'output'>> {
  return error instanceof GiltError ? { code: error.code, hint: error.hint, output: error.output } : {};
}

/** Nothing when `work` fails with one of these codes. */
export function unless<T>(work: Promise<T>, ...codes: string[]): Promise<T | undefined> {
  return work.catch((error) => (hasCode(error, ...codes) ? undefined : Promise.reject(error)));
}
