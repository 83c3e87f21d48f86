import { GiltError } from '../../host/errors.js';
import { parseJson } from '../../host/files.js';
import { guestRequest, whileRefused } from '../../overlays/guest-http.js';
import type { Machine } from '../../overlays/machine.js';

interface Tab {
  id: string;
  type: string;
  url: string;
}

/** OSWorld's tasks have Chrome listen here, or put socat in between. */
const PORT = 9222;
const START_TIMEOUT_MS = 300_000;

/** The tabs of a Chrome that an earlier step has launched, through its debugging port. */
export class Chrome {
  readonly #machine: Machine;
  readonly #signal: AbortSignal | undefined;

  constructor(machine: Machine, signal: AbortSignal | undefined) {
    this.#machine = machine;
    this.#signal = signal;
  }

  /** As in OSWorld, they take the place of the tab that Chrome started with. */
  async open(urls: string[]): Promise<void> {
    const first = (await this.#tabs()).at(-1) as Tab;
    for (const url of urls) await this.#ask(`new?${encodeURIComponent(url)}`, 'PUT');
    if (urls.length > 0) await this.#ask(`close/${encodeURIComponent(first.id)}`);
  }

  async close(urls: string[]): Promise<void> {
    const wanted = new Set(urls.map(essenceOf));
    for (const { id, url } of await this.#tabs())
      if (wanted.has(essenceOf(url))) await this.#ask(`close/${encodeURIComponent(id)}`);
  }

  /** The one that was used last comes first. */
  #tabs(): Promise<Tab[]> {
    const deadline = {
      what: `Chrome to listen on the guest's port ${PORT}`,
      timeoutMs: START_TIMEOUT_MS,
      signal: this.#signal,
    };
    return whileRefused(deadline, async () => {
      const tabs = parseJson<Tab[]>(await this.#ask('list'), "Chrome's list of tabs").filter(
        ({ type }) => type === 'page',
      );
      return tabs.length > 0 && tabs;
    });
  }

  async #ask(path: string, method: 'GET' | 'PUT' = 'GET'): Promise<string> {
    const request = { path: `/json/${path}`, method, signal: this.#signal };
    const { status, body } = await guestRequest(() => this.#machine.connect(PORT), request);
    if (status !== 200) throw new GiltError('guest-failed', `Chrome refused ${request.path}: ${body.subarray(0, 500)}`);
    return `${body}`;
  }
}

/** Sites redirect to https and www. */
function essenceOf(url: string): string {
  return url.replace(/^(https?:\/\/)?(www\.)?/, '').replace(/\/$/, '');
}
