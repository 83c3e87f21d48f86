import { setTimeout as sleep } from 'node:timers/promises';
import { Screens } from '../desktop/screens.js';
import type { CallOptions } from '../host/progress.js';
import { openContext } from '../overlays/context.js';
import type { ControlOptions } from './control/control.js';
import { Service, TICK_MS } from './service.js';

/** The service of the store that this process's environment names, until it has no work. */
export async function serveInBackground(call: CallOptions): Promise<void> {
  using screens = new Screens();
  await new Service(openContext(), screens, { ...call, exitWhenIdle: true }).run();
}

/** The control API, until the signal aborts. It also does the service's work whenever no other process does. */
export async function serveControlApi(
  options: ControlOptions & CallOptions,
  onListening: (url: string) => Promise<void>,
): Promise<void> {
  const context = openContext();
  using screens = new Screens();
  const { openControlApi } = await import('./control/control.js');
  using control = await openControlApi(context, screens, options);
  const service = new Service(context, screens, options);
  const serving = (async (): Promise<void> => {
    // Taking over from a running service would cut the connections that it carries.
    for (await service.run(); service.isWanted(); await service.run()) {
      screens.sweep();
      await sleep(TICK_MS);
    }
  })();
  await Promise.all([serving, onListening(control.url)]);
  // Overlays outlive this command, and keep their addresses and their time to live.
  if (await service.hasWork()) await context.service.ensureRunning();
}
