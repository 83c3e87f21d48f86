import type { Machine } from '../machine/machine.js';
import type { Screen } from './screen.js';

/** A server lets go of the keys and buttons that a closing connection holds, so this is not short. */
const IDLE_MS = 300_000;

/** Open connections to screens, by machine id. Opening one takes many times as long as a screenshot. */
export class Screens implements Disposable {
  readonly #open = new Map<string, { screen: Promise<Screen>; usedAt: number; users: number }>();

  of(id: string, attach: () => Promise<Machine>): Promise<Screen> {
    const known = this.#open.get(id);
    const entry = known ?? { screen: attach().then(connect), usedAt: 0, users: 0 };
    entry.usedAt = performance.now();
    if (known) return known.screen;
    this.#open.set(id, entry);
    // The machine has ended, or a task has restarted its display server.
    const forget = (): unknown => this.#open.get(id) === entry && this.#open.delete(id);
    entry.screen.then((screen) => screen.display.closed.then(() => screen[Symbol.dispose]())).then(forget, forget);
    return entry.screen;
  }

  /** Keeps the connection open for as long as `work` takes. */
  async using<T>(id: string, attach: () => Promise<Machine>, work: (screen: Screen) => Promise<T>): Promise<T> {
    const [screen, entry = { users: 0 }] = [this.of(id, attach), this.#open.get(id)];
    entry.users++;
    return screen.then(work).finally(() => entry.users--);
  }

  /** Gets a standby's first screenshot down to asking what has changed. */
  async prepare(id: string, machine: Machine): Promise<void> {
    if (!machine.settings.display) return;
    const { encodeFrame } = await import('./pictures.js');
    await encodeFrame(await (await this.of(id, async () => machine)).display.capture());
  }

  /** Closes those that nobody has used for a while, unless they are of `standbys`. One ends with its machine anyway. */
  sweep(standbys: string[] = []): void {
    for (const [id, entry] of this.#open) {
      if (standbys.includes(id) || entry.users > 0) entry.usedAt = performance.now();
      else if (performance.now() - entry.usedAt > IDLE_MS) this.#close(id);
    }
  }

  [Symbol.dispose](): void {
    for (const id of this.#open.keys()) this.#close(id);
  }

  #close(id: string): void {
    this.#open.get(id)?.screen.then(
      (screen) => screen[Symbol.dispose](),
      () => {},
    );
    this.#open.delete(id);
  }
}

async function connect(machine: Machine): Promise<Screen> {
  return (await import('./screen.js')).Screen.of(machine);
}
