import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { CLI_FILE, installedAt } from '../host/package-files.js';

/** A package manager writes gilt's files and those of its libraries one after another. */
const SETTLE_MS = 2000;
const CHECK_MS = 1000;

/** gilt loads its code in parts, so a long-lived process cannot go on once another version has taken their place. */
export class UpgradeWatch implements Disposable {
  readonly installedAt: number = installedAt() ?? 0;
  readonly #upgraded = new AbortController();
  readonly #ended = new AbortController();

  constructor(env: NodeJS.ProcessEnv) {
    this.#watch(env).catch(() => {});
  }

  /** Aborts once the new version is whole. */
  get signal(): AbortSignal {
    return this.#upgraded.signal;
  }

  [Symbol.dispose](): void {
    this.#ended.abort();
  }

  async #watch(env: NodeJS.ProcessEnv): Promise<void> {
    const pause = (milliseconds: number): Promise<void> =>
      sleep(milliseconds, undefined, { signal: this.#ended.signal, ref: false });
    while (!this.signal.aborted) {
      await pause(CHECK_MS);
      const now = installedAt();
      if (now === undefined || now === this.installedAt) continue;
      await pause(SETTLE_MS);
      const [exitCode] = await once(
        spawn(process.execPath, [CLI_FILE, '--version'], { env, stdio: 'ignore', timeout: 60_000 }),
        'exit',
      );
      if (exitCode === 0 && installedAt() === now) this.#upgraded.abort();
    }
  }
}
