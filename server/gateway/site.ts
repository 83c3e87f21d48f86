import { on } from 'node:events';
import { type WebSocket, WebSocketServer } from 'ws';
import type { Screens } from '../../desktop/screens.js';
import { GiltError, messageOf } from '../../host/errors.js';
import { MiB } from '../../host/units.js';
import type { OverlayRecord } from '../../overlays/records.js';
import { PLATFORMS } from '../../platforms/table.js';
import { addPage } from '../http/pages.js';
import { createApp, type Site } from '../http/server.js';
import { showScreen } from '../http/viewer.js';
import type { Result } from './command.js';
import { addOsworldRoutes } from './osworld-routes.js';
import { UPLOAD_PATH } from './osworld-upload.js';
import { describeCommands, parseCall, runCall } from './protocol.js';
import { desktopOf, type ServedOverlay, type UseDesktop } from './served-overlay.js';

export const MAX_REQUEST_BYTES: number = 10 * MiB;

/** One overlay's desktop page, computer-server protocol and OSWorld routes. Each request goes to the machine that it has then. */
export class GatewaySite implements Site {
  readonly app = createApp(MAX_REQUEST_BYTES, UPLOAD_PATH);
  readonly #overlay: ServedOverlay;
  readonly #desktop: UseDesktop;
  readonly #sockets = new WebSocketServer({ noServer: true, maxPayload: MAX_REQUEST_BYTES });
  /** Which machine each open tab shows. */
  readonly #viewers = new Map<WebSocket, string>();

  constructor(overlay: ServedOverlay, screens: Screens) {
    const [{ id, image }, { os_type, kernel }] = [overlay, PLATFORMS[overlay.platform]];
    this.#overlay = overlay;
    this.#desktop = desktopOf(overlay, screens);
    addPage(this.app, 'desktop');
    addOsworldRoutes(this.app, kernel, this.#desktop);
    this.app.get('/commands', (c) => c.json(describeCommands()));
    this.app.get('/status', async (c) => {
      const status = await (await (await overlay.current()).attach()).status();
      if (status !== 'running') throw new GiltError('busy', `The machine of ${id} has ${status}`);
      return c.json({ status: 'ok', os_type, features: [], id, image });
    });
    this.app.post('/cmd', async (c) => {
      const result = await runCall(parseCall(await c.req.text()), this.#desktop);
      return c.text(`data: ${oneLineJson(result)}\n\n`);
    });
  }

  upgrade: NonNullable<Site['upgrade']> = (path, request, socket, head) => {
    if (path !== '/ws' && path !== '/screen') throw new GiltError('not-found', `There is no WebSocket at ${path}`);
    this.#sockets.handleUpgrade(request, socket, head, (client) => {
      client.on('error', () => {});
      (path === '/ws' ? this.#answerCommands(client) : this.#showScreen(client)).catch(() => client.close());
    });
  };

  /** A tab on an earlier machine is cut off, and then connects to this one by itself. */
  follow({ machine }: OverlayRecord): void {
    for (const [viewer, shown] of this.#viewers) if (shown !== machine) viewer.terminate();
  }

  hangUp(): void {
    for (const client of this.#sockets.clients) client.terminate();
  }

  /** Replies carry no ids, so they must keep the order of their requests. */
  async #answerCommands(client: WebSocket): Promise<void> {
    // With the mark, a client that sends faster than it is served is paused.
    for await (const [data] of on(client, 'message', { close: ['close'], highWaterMark: 4 })) {
      if (client.readyState !== client.OPEN) return;
      const reply = JSON.stringify(await this.#answer(`${data}`));
      await new Promise((sent) => client.send(reply, sent));
    }
  }

  async #answer(text: string): Promise<Result> {
    try {
      return await runCall(parseCall(text), this.#desktop);
    } catch (error) {
      return { success: false, error: messageOf(error) };
    }
  }

  #showScreen(client: WebSocket): Promise<void> {
    return showScreen(client, async () => {
      const machine = await this.#overlay.current();
      this.#viewers.set(client, machine.id);
      return (await machine.attach()).connect('screen');
    }).finally(() => this.#viewers.delete(client));
  }
}

/** Python's `splitlines` also breaks at these three, which JSON leaves as they are. */
function oneLineJson(value: unknown): string {
  const escaped = (character: string): string => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;
  return JSON.stringify(value).replace(/[\u0085\u2028\u2029]/g, escaped);
}
