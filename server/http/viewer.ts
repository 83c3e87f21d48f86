import type { Duplex } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { createWebSocketStream, type WebSocket } from 'ws';

/** Carries the VNC protocol between a browser tab and a screen, until either leaves. */
export async function showScreen(client: WebSocket, connect: () => Promise<Duplex>): Promise<void> {
  const viewer = createWebSocketStream(client).on('error', () => {});
  const screen = await connect();
  await Promise.race([pipeline(viewer, screen), pipeline(screen, viewer)]).finally(() => {
    for (const stream of [screen, viewer]) stream.destroy();
  });
}
