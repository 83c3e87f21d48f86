import type { Context as RequestContext } from 'hono';
import type { Screens } from '../../desktop/screens.js';
import { parseInput } from '../../host/input.js';
import { memoryReserve } from '../../host/memory.js';
import { isLoopback, LOOPBACK } from '../../host/sockets.js';
import { type Access, baseUrl } from '../../overlays/addresses.js';
import type { Context } from '../../overlays/context.js';
import { LocalOverlay } from '../../overlays/local-overlay.js';
import type { OverlayInfo } from '../../overlays/types.js';
import { addPage } from '../http/pages.js';
import { parseJsonInput } from '../http/problems.js';
import { closeServer, createApp, guardedServer } from '../http/server.js';
import { listenOn } from '../listen.js';
import { Admission } from './admission.js';
import { describeApi, MAX_BODY_BYTES } from './openapi.js';
import { ROUTES, type Route } from './routes.js';
import { controlToken } from './token.js';

export interface ControlOptions {
  /** 0 takes any free one. */
  port: number;
  host?: string;
  allowedHosts?: string[];
  /** The bytes of memory below which starts are refused. */
  minFree?: number;
}

/** Serves the control API and its web page. The address carries the token. */
export async function openControlApi(
  context: Context,
  screens: Screens,
  { port, host = LOOPBACK, allowedHosts = [], minFree = memoryReserve(context.host.env) }: ControlOptions,
): Promise<Disposable & { url: string }> {
  const access: Access = { host, allowed_hosts: allowedHosts, token: await controlToken(context.host) };
  const gateway = isLoopback(host) && allowedHosts.length === 0 ? {} : { host, allowedHosts };
  const shared = { context, screens, admission: new Admission(context, minFree), gateway };
  const app = createApp(MAX_BODY_BYTES);
  addPage(app, 'home');
  app.get('/openapi.json', (c) => c.json(describeApi()));
  for (const route of ROUTES) {
    app.on(route.method, route.path.replace(/\{\w+\}/, ':subject'), async (c) => {
      const present = (info: OverlayInfo): OverlayInfo => withHost(info, new URL(c.req.url).hostname);
      const subject = c.req.param('subject') ?? '';
      const scope = {
        ...shared,
        present,
        subject,
        overlay: new LocalOverlay(context, subject),
        signal: c.req.raw.signal,
      };
      const reply = await route.handle(scope, (await inputOf(route, c)) as never);
      return reply instanceof Response ? reply : c.json(reply, route.status ?? 200);
    });
  }
  const server = guardedServer({ app }, access);
  const url = baseUrl(access, await listenOn(server, host, port, 'Name another with --port.'));
  return { url, [Symbol.dispose]: () => closeServer(server) };
}

async function inputOf({ method, input }: Route, { req }: RequestContext): Promise<unknown> {
  if (!input) return undefined;
  if (method === 'get') return parseInput(input, req.query(), 'The query');
  return parseInput(input, parseJsonInput((await req.text()).trim() || '{}'), 'The body');
}

/** A gateway that is not on loopback is reached by whichever name its client reached this server. */
function withHost(info: OverlayInfo, hostname: string): OverlayInfo {
  const moved = (link?: string): string | undefined =>
    link && !isLoopback(new URL(link).hostname) ? link.replace(/(?<=\/\/).*(?=:\d+(\/|$))/, () => hostname) : link;
  return { ...info, api_url: moved(info.api_url), agent_url: moved(info.agent_url), vnc_url: moved(info.vnc_url) };
}
