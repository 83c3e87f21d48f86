import { explainFullDisk } from '../host/disk-space.js';
import { unlessDamaged } from '../host/documents.js';
import { GiltError } from '../host/errors.js';
import { type Host, openHost } from '../host/host.js';
import { CLI_FILE } from '../host/package-files.js';
import { trashAbandonedStaging } from '../host/staging.js';
import { Drivers } from '../overlays/driver.js';
import type { KubernetesOptions } from '../overlays/kubernetes/types.js';
import type { OverlayManager } from '../overlays/manager.js';
import type { Place } from '../overlays/place.js';
import type { Pools } from '../overlays/types.js';
import { type Digest, hexOf } from '../registry/digest.js';
import type { Golden } from '../registry/golden.js';
import type { Lease } from '../registry/local/leases.js';
import { HOW_TO_MEND, Store } from '../registry/local/store.js';
import { PLATFORMS } from './platforms.js';
import type { Source } from './sources.js';

/** The parts behind one `Gilt`. Those that a listing does not need are loaded on first use. */
export class Context {
  readonly host: Host;
  readonly store: Store;
  readonly drivers: Drivers;
  /** Set when overlays run on a cluster. */
  readonly kubernetes: KubernetesOptions | undefined;
  #cluster: Promise<Place> | undefined;
  #pools: Pools | undefined;
  #manager: Promise<OverlayManager> | undefined;

  constructor(env: NodeJS.ProcessEnv, kubernetes?: KubernetesOptions) {
    this.kubernetes = kubernetes;
    this.host = openHost(env);
    this.store = new Store(this.host.paths);
    this.drivers = new Drivers(this.host);
  }

  /** Where the user's overlays run. */
  place(): Promise<Place> {
    if (!this.kubernetes) return this.manager();
    this.#cluster ??= this.#openCluster(this.kubernetes);
    return this.#cluster;
  }

  /** The overlays on this computer, where builds always run. */
  manager(): Promise<OverlayManager> {
    this.#manager ??= this.#createManager();
    return this.#manager;
  }

  async pools(): Promise<Pools> {
    const [{ PoolSettings }, { parts }] = await Promise.all([import('../overlays/pools/pools.js'), this.manager()]);
    this.#pools ??= new PoolSettings(parts);
    return this.#pools;
  }

  /** The golden behind a name, a digest, or the first 12 or more digits of a named one's digest. */
  async findGolden(image: string, lease?: Lease): Promise<Golden> {
    const golden = (await this.store.find(image, lease)) ?? (await this.store.find(await this.#expand(image), lease));
    if (golden) return golden;
    throw await this.noSuchImage(image);
  }

  /** The recipe and lock of a name or digest, if it was built from one. */
  async sourceOf(image: string): Promise<Source | undefined> {
    const digest = (await this.store.entryOf(image))?.source;
    return digest && this.store.attachments<Source>(digest);
  }

  /** For work that adds blobs. Those that it leaves without a name are freed afterwards. */
  async withLease<T>(work: (lease: Lease) => Promise<T>): Promise<T> {
    const lease = this.store.lease();
    try {
      return await work(lease);
    } catch (error) {
      throw explainFullDisk(this.host.paths, error);
    } finally {
      lease[Symbol.dispose]();
      if (lease.mended.size > 0) await this.#retireWarmStates(lease.mended);
      // What stays behind is found by the next collection, and must not change the outcome.
      if (lease.hasAdded) await this.freeUnused().catch(() => {});
    }
  }

  async noSuchImage(image: string): Promise<GiltError> {
    const [{ isBuiltinRecipe }, { closestTo }] = await Promise.all([
      import('../recipes/builtins.js'),
      import('../recipes/suggestions.js'),
    ]);
    const names = await this.store.names();
    if (names.has(image)) {
      return new GiltError('bad-store', `The files of the image "${image}" are missing`, {
        hint: HOW_TO_MEND,
      });
    }
    const meant = closestTo(image, names.keys());
    const advice = meant ? `Did you mean "${meant}"?` : 'See which there are with: gilt image list';
    const hint = (await isBuiltinRecipe(image))
      ? `It is a built-in recipe. Build it with: gilt image create ${image}`
      : advice;
    return new GiltError('not-found', `There is no image "${image}"`, { hint });
  }

  /** Deletes the blobs and warm states that nothing uses. */
  async freeUnused(): Promise<void> {
    const [{ collectGarbage }, { emptyTrash }] = await Promise.all([
      import('../overlays/collect.js'),
      import('../overlays/trash.js'),
    ]);
    await trashAbandonedStaging(this.host.paths);
    await (await import('../registry/transfer/partial-file.js')).sweepPartialFiles(this.host.paths);
    await collectGarbage(this.host.paths, this.store);
    await emptyTrash(this.host.paths, this.drivers);
  }

  /** A machine that booted from a damaged disk may hold the damage in its memory. */
  async #retireWarmStates(mended: Set<Digest>): Promise<void> {
    const { retireWarmStatesOf } = await import('../overlays/qemu/warm-states.js');
    await retireWarmStatesOf(this.host.paths, async (golden) =>
      ((await unlessDamaged(this.store.filesListedBy(golden))) ?? []).some((file) => mended.has(file)),
    );
  }

  async #expand(image: string): Promise<string> {
    const prefix = /^(?:sha256:)?([0-9a-f]{12,64})$/.exec(image)?.[1];
    if (!prefix) return image;
    const entries = [...(await this.store.names()).values()].flatMap((entry) => [entry, ...entry.history]);
    const matches = new Set<Digest>(
      entries.map(({ digest }) => digest).filter((digest) => hexOf(digest).startsWith(prefix)),
    );
    return matches.size === 1 ? ([...matches][0] as Digest) : image;
  }

  async #openCluster(options: KubernetesOptions): Promise<Place> {
    const { ClusterManager } = await import('../overlays/kubernetes/manager.js');
    const { plainHttp, caFile } = options;
    return new ClusterManager({
      env: this.host.env,
      options,
      describe: async (reference, call) =>
        (await import('./share.js')).describeImage(this, reference, { ...call, plainHttp, caFile }),
      setup: async (...args) => (await import('./setup/apply.js')).applyTask(this, ...args),
    });
  }

  async #createManager(): Promise<OverlayManager> {
    const [{ OverlayManager }, { ServiceClient }] = await Promise.all([
      import('../overlays/manager.js'),
      import('../overlays/service-client.js'),
    ]);
    const { host, store, drivers } = this;
    return new OverlayManager({
      host,
      store,
      drivers,
      service: new ServiceClient(host, [CLI_FILE, 'serve', '--exit-when-idle']),
      driverOf: (platform) => PLATFORMS[platform].driver,
      findGolden: (image, lease) => this.findGolden(image, lease),
      commit: async (...args) => (await import('./commit.js')).commitOverlay(this, ...args),
      diff: async (...args) => (await import('./diff.js')).diffOverlay(this, ...args),
      setup: async (...args) => (await import('./setup/apply.js')).applyTask(this, ...args),
      recordKept: async (kept) => (await import('./runs.js')).recordKept(this, kept),
    });
  }
}
