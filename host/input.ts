import type { z } from 'zod';
import { GiltError } from './errors.js';

/** Checks what a client or a caller gave. `what` names it in the error. */
export function parseInput<T>(schema: z.ZodType<T>, input: unknown, what: string): T {
  const result = schema.safeParse(input, {
    error: (issue) => (issue.input === undefined && issue.code === 'invalid_type' ? 'it is missing' : undefined),
  });
  if (result.success) return result.data;
  const mistakes = result.error.issues
    .slice(0, 5)
    .map(({ path, message }) => [path.join('.'), message].filter(Boolean).join(': '));
  throw new GiltError('usage', `${what}: ${mistakes.join('; ')}`);
}
