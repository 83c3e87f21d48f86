import { z } from 'zod';

/** Linux takes at most 128 KiB as one argument of a program. */
export const argument = z.string().refine((text) => Buffer.byteLength(text) <= 100_000, 'it is over 100,000 bytes');
