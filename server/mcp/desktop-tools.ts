import type { McpServer } from '@modelcontextprotocol/server';
import { z } from 'zod';
import { ANTHROPIC } from '../../desktop/actions/anthropic.js';
import { scaledTo } from '../../desktop/pictures.js';
import type { Size, StepOptions, StepResult } from '../../desktop/types.js';
import { type Content, resultOf, text } from './tool.js';

/** Anthropic's API shrinks a picture past these, and a model's clicks then drift. */
const LIMITS = { side: 1568, tiles: 1568, tilePixels: 28 };
const LOOKING = ['screenshot', 'zoom', 'cursor_position', 'wait'];

export const DESKTOP_INSTRUCTIONS =
  'These tools use a desktop computer. Each action waits for its effect, and returns a screenshot.';

export interface SteppedDesktop {
  step(actions: object, options: StepOptions): Promise<StepResult>;
  size(): Promise<Size>;
}

export interface DesktopChoice {
  /** The fields by which a call names its desktop. */
  fields: z.ZodRawShape;
  find(input: Record<string, unknown>, left: AbortSignal): Promise<SteppedDesktop>;
}

/** Anthropic's toolset. Pictures have `width`, or else the largest size that models take as it is. */
export function addDesktopTools(server: McpServer, { fields, find }: DesktopChoice, width: number | undefined): void {
  for (const [action, { input, description }] of Object.entries(ANTHROPIC)) {
    const annotations = { readOnlyHint: LOOKING.includes(action) };
    server.registerTool(
      action,
      { description, annotations, inputSchema: asGiven(input.extend(fields)) },
      (given, { mcpReq }) =>
        resultOf(async () => {
          const desktop = await find(given, mcpReq.signal);
          const own = Object.entries(given).filter(([name]) => !(name in fields));
          const options = { width: width ?? fittingWidth(await desktop.size()) };
          return contentOf(await desktop.step({ ...Object.fromEntries(own), action }, options));
        }),
    );
  }
}

/** Lists the fields of `schema`, and leaves their check to the step, which takes null for one that is left out. */
function asGiven(schema: z.ZodObject): z.ZodType<Record<string, unknown>> {
  const { $schema: _dialect, ...described } = z.toJSONSchema(schema, { io: 'input' });
  return z.looseObject({}).meta(described);
}

function contentOf(step: StepResult): Content {
  const [result] = step.results;
  if (result && 'x' in result) return [text(`X=${result.x},Y=${result.y}`)];
  const picture = { type: 'image', mimeType: 'image/png', data: (result ?? step).image.toString('base64') } as const;
  return step.settled ? [picture] : [picture, text('The screen or a program was still busy.')];
}

export function fittingWidth(screen: Size): number {
  const fits = ({ width, height }: Size): boolean =>
    Math.max(width, height) <= LIMITS.side &&
    Math.ceil(width / LIMITS.tilePixels) * Math.ceil(height / LIMITS.tilePixels) <= LIMITS.tiles;
  let { width } = screen;
  while (!fits(scaledTo(screen, width))) width--;
  return width;
}
