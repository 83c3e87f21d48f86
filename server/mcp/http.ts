import { createMcpHandler } from '@modelcontextprotocol/server';
import { addDesktopTools, DESKTOP_INSTRUCTIONS, type SteppedDesktop } from './desktop-tools.js';
import { createServer } from './tool.js';

/** One request to a gateway's `/mcp`. There are no sessions, so a client outlives a restart of the service. */
export function answerMcp(
  request: Request,
  desktopFor: (left: AbortSignal) => SteppedDesktop,
  width: number | undefined,
): Promise<Response> {
  const handler = createMcpHandler(() => {
    const server = createServer(DESKTOP_INSTRUCTIONS);
    addDesktopTools(
      server,
      { fields: {}, find: async (_input, left) => desktopFor(AbortSignal.any([left, request.signal])) },
      width,
    );
    return server;
  });
  return handler.fetch(request);
}
