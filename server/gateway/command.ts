import { z } from 'zod';
import type { Desktop } from '../../desktop/desktop.js';

/** The fields of a reply, beside `success`. */
export type Result = Record<string, unknown>;

export interface Command<Params = never> {
  params: z.ZodObject;
  // biome-ignore lint/suspicious/noConfusingVoidType: most commands have nothing to report
  run(desktop: Desktop, params: Params): Promise<Result | void>;
}

export type Commands = Record<string, Command>;

/** Other params are refused. */
export function command<Shape extends z.ZodRawShape>(
  shape: Shape,
  run: Command<z.infer<z.ZodObject<Shape>>>['run'],
): Command {
  return { params: z.strictObject(shape), run };
}

/** Models often give a coordinate with a fraction. */
export const wholeNumber = z.number().min(-1e6).max(1e6).transform(Math.round);
