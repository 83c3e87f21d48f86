import { rename } from 'node:fs/promises';
import type { Stack } from '../builders/build.js';
import { randomId } from '../host/files.js';
import { HOST_ARCHITECTURE } from '../host/host.js';
import { type OverlayRecord, Records } from '../overlays/records.js';
import type { Lease } from '../registry/local/leases.js';
import { isLinux, type PlatformName, type Settings } from '../registry/settings.js';
import type { Context } from './context.js';
import type { JobOptions } from './job.js';

/** Turns the machine in which a build failed into an overlay. */
export class FailedMachine {
  /** How to enter it, once there is one. */
  advice: string | undefined;
  readonly #context: Context;
  readonly #name: string;
  readonly #lease: Lease;
  readonly #options: JobOptions;

  constructor(context: Context, name: string, lease: Lease, options: JobOptions) {
    this.#context = context;
    this.#name = name;
    this.#lease = lease;
    this.#options = options;
  }

  /** The files below it become a golden with no name, which lasts as long as the overlay. */
  async keep(folder: string, { medium, files, extras }: Stack, settings: Settings, built: PlatformName): Promise<void> {
    if (this.#options.signal?.aborted) return;
    const { host, store } = this.#context;
    // The first steps of a VM run in a container.
    const platform = medium === 'layers' ? 'linux-docker' : built;
    const content = {
      platform,
      arch: HOST_ARCHITECTURE,
      medium,
      settings: isLinux(platform) ? { ...settings, user: 'root', display: undefined } : settings,
    };
    const { digest } = await store.add(content, files, this.#lease, extras);
    const record: OverlayRecord = {
      version: 1,
      id: `${this.#name.slice(0, 80)}-debug-${randomId().slice(0, 6)}`,
      instance: randomId(),
      image: this.#name,
      digest,
      platform,
      created_at: new Date().toISOString(),
      options: { network: 'nat', cold: true, emulate: this.#options.emulate ?? false },
      resources: settings.resources,
      ports: {},
      machine: randomId(),
      phase: 'ready',
      from_build: true,
    };
    const records = new Records(host.paths);
    await records.write(record);
    await rename(folder, records.machineFolder(record));
    this.keptAs(record.id, platform);
  }

  keptAs(id: string, platform: PlatformName): void {
    this.advice = [
      isLinux(platform)
        ? `Its machine is kept. Enter it with: gilt overlay exec ${id} -i -- bash -i`
        : `Its machine is kept. See it with: gilt overlay open ${id}`,
      `When you are done, run: gilt overlay remove ${id}`,
    ].join('\n');
  }
}
