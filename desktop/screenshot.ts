import type { Machine } from '../machine/machine.js';
import { DisplayClient } from './display-client.js';
import { encodeFrame } from './pictures.js';

/** As a PNG, over a connection of its own. */
export async function takeScreenshot(machine: Machine): Promise<Buffer> {
  using display = await DisplayClient.of(machine);
  return await encodeFrame(await display.capture());
}
