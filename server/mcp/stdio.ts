import { once } from 'node:events';
import { serveStdio } from '@modelcontextprotocol/server/stdio';
import type { Gilt } from '../../api/gilt.js';
import type { Overlay } from '../../api/types.js';
import { parseInput } from '../../host/input.js';
import { addAuthorTools, overlay as overlayId } from './author-tools.js';
import { addDesktopTools, DESKTOP_INSTRUCTIONS, type DesktopChoice } from './desktop-tools.js';
import { createServer } from './tool.js';

const AUTHOR_INSTRUCTIONS =
  'gilt runs throw-away desktops, called overlays, from golden images. Start one, and pass its id to the other tools.';

/** Serves until the client leaves or the signal aborts. With `own`, it has only the tools for that overlay's desktop. */
export async function serveMcp(
  gilt: Gilt,
  own: Overlay | undefined,
  { width, signal }: { width?: number; signal: AbortSignal },
): Promise<void> {
  const started: Overlay[] = [];
  const choice: DesktopChoice = {
    fields: own ? {} : { overlay: overlayId },
    async find(input, left) {
      const { step, desktop } = own ?? (await gilt.overlays.get(parseInput(overlayId, input.overlay, 'overlay')));
      return { step: (actions, options) => step(actions, { ...options, signal: left }), size: desktop.size };
    },
  };
  const connection = serveStdio(() => {
    const server = createServer(own ? DESKTOP_INSTRUCTIONS : `${AUTHOR_INSTRUCTIONS} ${DESKTOP_INSTRUCTIONS}`);
    addDesktopTools(server, choice, width);
    if (!own) addAuthorTools(server, gilt, started);
    return server;
  });
  await Promise.race([once(process.stdin, 'end'), once(signal, 'abort')]);
  await connection.close();
  await Promise.all(started.map((overlay) => overlay[Symbol.asyncDispose]()));
}
