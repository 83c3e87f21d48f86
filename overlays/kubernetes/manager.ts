import { createWriteStream } from 'node:fs';
import { rm } from 'node:fs/promises';
import { finished } from 'node:stream/promises';
import { mapParallel } from '../../host/parallel.js';
import { OverlayHandle } from '../handle.js';
import type { Machine } from '../machine.js';
import type { Place, Witness } from '../place.js';
import type { Overlay, OverlayInfo, StartOptions } from '../types.js';
import { Cluster, PARALLEL_REQUESTS } from './cluster.js';
import { ClusterOverlay, checkNotOver, discard, infoOf, type OverlayParts } from './overlay.js';
import { notOnCluster, type PlanParts } from './plan.js';
import { Pods } from './pods.js';
import { DEFAULT_PATIENCE_MS } from './readiness.js';
import { ALL_OVERLAYS, ClusterRecords, isOver, isPodOf, type StoredOverlay } from './records.js';
import { startAll } from './start.js';

/** The overlays in one namespace of a cluster. All their state is there, so any computer can work on them. */
export class ClusterManager implements Place {
  readonly #parts: OverlayParts & PlanParts;

  constructor(given: Omit<PlanParts, 'cluster'> & Pick<OverlayParts, 'setup'>) {
    const cluster = new Cluster(given.env, given.options);
    const { patienceMs = DEFAULT_PATIENCE_MS } = given.options;
    this.#parts = { ...given, cluster, patienceMs, records: new ClusterRecords(cluster), pods: new Pods(cluster) };
  }

  async start(image: string, options: StartOptions = {}): Promise<Overlay> {
    const [stored] = await startAll(this.#parts, image, 1, () => options.name, options);
    return this.#handleOf(stored as StoredOverlay);
  }

  async startMany(image: string, count: number, options: StartOptions = {}): Promise<Overlay[]> {
    const nameAt = (index: number): string | undefined => options.name && `${options.name}-${index + 1}`;
    return (await startAll(this.#parts, image, count, nameAt, options)).map((stored) => this.#handleOf(stored));
  }

  fork(): Promise<never> {
    return Promise.reject(notOnCluster('A fork'));
  }

  forkMany(): Promise<never> {
    return this.fork();
  }

  async get(id: string): Promise<Overlay> {
    return this.#handleOf(await this.#read(id));
  }

  /** It also clears away those whose time is up. */
  async list(): Promise<OverlayInfo[]> {
    const { records, pods } = this.#parts;
    const all = await records.all();
    const found = await pods.list({ labelSelector: ALL_OVERLAYS });
    const over = all.filter(({ record }) => isOver(record));
    await this.#discardAll(over);
    return all
      .filter((stored) => !over.includes(stored))
      .map((stored) => {
        const pod = found.get(stored.name);
        return infoOf(stored, isPodOf(stored, pod) ? pod : undefined);
      });
  }

  async remove(id: string): Promise<void> {
    await discard(this.#parts, await this.#parts.records.read(id));
  }

  async removeAll(): Promise<string[]> {
    const all = await this.#parts.records.all();
    await this.#discardAll(all);
    return all.map(({ record }) => record.id);
  }

  async machine(id: string): Promise<Machine> {
    return new ClusterOverlay(this.#parts, await this.#read(id)).machine();
  }

  async disown(id: string): Promise<void> {
    await this.#parts.records.change(await this.#read(id), { owner: undefined });
  }

  async witness(id: string): Promise<Witness> {
    const overlay = new ClusterOverlay(this.#parts, await this.#read(id));
    const copyActions = async (path: string): Promise<void> => {
      const file = createWriteStream(path).on('error', () => {});
      try {
        await overlay.transport.actions(file);
      } finally {
        await finished(file.end());
        if (file.bytesWritten === 0) await rm(path);
      }
    };
    return { machine: () => overlay.machine(), copyActions };
  }

  async #read(id: string): Promise<StoredOverlay> {
    return checkNotOver(this.#parts, await this.#parts.records.read(id));
  }

  /** All are told to end before any is waited for. */
  async #discardAll(overlays: StoredOverlay[]): Promise<void> {
    await mapParallel(overlays, PARALLEL_REQUESTS, (stored) => this.#parts.records.delete(stored));
    await mapParallel(overlays, PARALLEL_REQUESTS, (stored) => discard(this.#parts, stored));
  }

  #handleOf(stored: StoredOverlay): Overlay {
    return new OverlayHandle(stored.record.id, new ClusterOverlay(this.#parts, stored));
  }
}
