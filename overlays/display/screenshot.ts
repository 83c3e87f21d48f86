import type { Machine } from '../machine.js';
import { DisplayClient } from './client.js';
import { encodeFrame } from './pictures.js';

/** As a PNG, over a connection of its own. */
export async function takeScreenshot(machine: Machine): Promise<Buffer> {
  using display = await DisplayClient.open(await machine.connect('screen'));
  return await encodeFrame(await display.capture());
}
