import type { Hono } from 'hono';
import { z } from 'zod';
import { STEP_OPTIONS, settleTimeout } from '../../desktop/step.js';
import { stepAsJson } from '../../desktop/step-json.js';
import { parseInput } from '../../host/input.js';
import { parseJsonInput } from '../http/problems.js';
import type { SteppedDesktop } from '../mcp/desktop-tools.js';
import { Bulk, jsonResponse } from './replies.js';
import type { UseDesktop } from './served-overlay.js';

const STEP = z.strictObject({ actions: z.unknown().optional(), ...STEP_OPTIONS, timeout_ms: settleTimeout });
const MCP_QUERY = z.object({ width: z.coerce.number().pipe(STEP_OPTIONS.width.unwrap()).optional() });

/** All that an agent's token allows: the screen, the mouse and the keyboard. */
export function addAgentRoutes(app: Hono, desktopFor: (left: AbortSignal) => UseDesktop): void {
  const stepper = (left: AbortSignal): SteppedDesktop => ({
    step: (actions, options) =>
      desktopFor(left)({ action: '/step', params: { actions, ...options } }, (desktop) =>
        desktop.step(actions, options),
      ),
    size: () => desktopFor(left)(undefined, (desktop) => desktop.size()),
  });

  app.post('/step', async (c) => {
    const body = parseJsonInput((await c.req.text()).trim() || '{}');
    const { actions, timeout_ms: timeoutMs, ...options } = parseInput(STEP, body, 'The body');
    const result = await stepper(c.req.raw.signal).step(actions as object, { ...options, timeoutMs });
    return jsonResponse({ ...stepAsJson(result), image: new Bulk(result.image, 'base64') });
  });

  app.all('/mcp', async (c) => {
    const { width } = parseInput(MCP_QUERY, c.req.query(), 'The query');
    return (await import('../mcp/http.js')).answerMcp(c.req.raw, stepper, width);
  });
}
