import { GiltError } from '../host/errors.js';
import type { KubernetesOptions } from '../overlays/kubernetes/types.js';
import type { Overlays, Pools, Snapshots } from '../overlays/types.js';
import type { PlatformName } from '../registry/settings.js';
import { Context } from './context.js';
import type { Check, PlatformInfo } from './doctor.js';
import { Images } from './images.js';
import type { PruneResult, StorePruneOptions } from './prune/prune.js';
import { Recipes } from './recipes.js';
import { Registries } from './registries.js';
import type { RunInfo, RunOptions } from './runs.js';

export interface OpenOptions {
  /** Laid over `process.env`: the XDG folders choose the store, and DOCKER_HOST or GILT_ENGINE the engine. */
  env?: Record<string, string | undefined>;
  /** Where overlays and runs go: this computer by default. Images are always built and kept here. */
  on?: 'local' | 'kubernetes';
  kubernetes?: KubernetesOptions;
}

/** One store and the overlays that run from it. It holds nothing that needs closing. */
export class Gilt {
  readonly images: Images;
  readonly overlays: Overlays;
  readonly pools: Pools;
  readonly snapshots: Snapshots;
  readonly recipes: Recipes;
  readonly registries: Registries;
  readonly #context: Context;

  private constructor(context: Context) {
    this.#context = context;
    this.images = new Images(context);
    this.recipes = new Recipes(context);
    this.registries = new Registries(context);
    this.overlays = {
      start: async (...args) => (await context.place()).start(...args),
      startMany: async (...args) => (await context.place()).startMany(...args),
      fork: async (...args) => (await context.place()).fork(...args),
      forkMany: async (...args) => (await context.place()).forkMany(...args),
      get: async (id) => (await context.place()).get(id),
      list: async () => (await context.place()).list(),
      remove: async (id) => (await context.place()).remove(id),
      removeAll: async () => (await context.place()).removeAll(),
    };
    const local = (what: string): Context => {
      if (!context.kubernetes) return context;
      throw new GiltError('unsupported', `There are no ${what} on Kubernetes`);
    };
    const snapshots = async (): Promise<Snapshots> => (await local('snapshots').manager()).snapshots();
    this.snapshots = {
      list: async () => (await snapshots()).list(),
      delete: async (name) => (await snapshots()).delete(name),
      prune: async (options) => (await snapshots()).prune(options),
    };
    this.pools = {
      set: async (...args) => (await local('pools').pools()).set(...args),
      list: async () => (await local('pools').pools()).list(),
    };
  }

  static async open({ env, on = 'local', kubernetes }: OpenOptions = {}): Promise<Gilt> {
    if (on !== 'local' && on !== 'kubernetes')
      throw new GiltError('usage', `Overlays run on local or kubernetes, not on ${JSON.stringify(on)}`);
    return new Gilt(new Context({ ...process.env, ...env }, on === 'kubernetes' ? (kubernetes ?? {}) : undefined));
  }

  /** One task: starts an overlay, runs the command, records it and removes the overlay. */
  async run(image: string, command: string[], options: RunOptions = {}): Promise<RunInfo> {
    return (await import('./runs.js')).runTask(this.#context, image, command, options);
  }

  async runs(): Promise<RunInfo[]> {
    return (await import('./runs.js')).listRuns(this.#context);
  }

  /** Frees what nothing uses on this computer. */
  async prune(options: StorePruneOptions = {}): Promise<PruneResult> {
    return (await import('./prune/prune.js')).prune(this.#context, options);
  }

  /** Each platform, and whether this host can build and run it. */
  async platforms(): Promise<Record<PlatformName, PlatformInfo>> {
    return (await import('./doctor.js')).describePlatforms(this.#context);
  }

  async doctor(): Promise<Check[]> {
    return (await import('./doctor.js')).runChecks(this.#context);
  }
}
