import { unless } from '../host/errors.js';
import type { Context } from './context.js';
import { removeOverlay } from './discard.js';
import { LocalOverlay } from './local-overlay.js';
import type { NameAt, Origin, OverlayManager } from './manager.js';
import { startOverlays } from './start.js';
import { describeForList } from './status.js';
import type { OverlayInfo, StartOptions } from './types.js';

/** The overlays on this computer. Looking at them also starts the service, should that have been killed. */
export class LocalManager implements OverlayManager {
  readonly #context: Context;

  constructor(context: Context) {
    this.#context = context;
  }

  async startAll(origin: Origin, count: number, nameAt: NameAt, options: StartOptions): Promise<LocalOverlay[]> {
    const ids = await startOverlays(this.#context, origin, count, nameAt, options);
    return ids.map((id) => new LocalOverlay(this.#context, id));
  }

  async get(id: string): Promise<LocalOverlay> {
    await this.#context.records.read(id);
    await this.#context.service.ensureRunning();
    return new LocalOverlay(this.#context, id);
  }

  async list(): Promise<OverlayInfo[]> {
    const ids = await this.#context.records.ids();
    if (ids.length > 0) await this.#context.service.ensureRunning();
    return (await Promise.all(ids.map((id) => describeForList(this.#context, id)))).flatMap((info) => info ?? []);
  }

  remove(id: string): Promise<void> {
    return removeOverlay(this.#context, id);
  }

  async removeAll(): Promise<string[]> {
    const ids = await this.#context.records.ids();
    for (const result of await Promise.allSettled(ids.map((id) => unless(this.remove(id), 'not-found'))))
      if (result.status === 'rejected') throw result.reason;
    return ids;
  }
}
