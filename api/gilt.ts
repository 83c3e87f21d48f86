import type { Overlays, Pools, Snapshots } from '../overlays/types.js';
import type { PlatformName } from '../registry/settings.js';
import { Context } from './context.js';
import type { Check, PlatformInfo } from './doctor.js';
import { Images } from './images.js';
import { Recipes } from './recipes.js';
import { Registries } from './registries.js';
import type { RunInfo, RunOptions } from './runs.js';

export interface OpenOptions {
  /** Laid over `process.env`: the XDG folders choose the store, and DOCKER_HOST or GILT_ENGINE the engine. */
  env?: Record<string, string | undefined>;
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
      start: async (...args) => (await context.manager()).start(...args),
      startMany: async (...args) => (await context.manager()).startMany(...args),
      fork: async (...args) => (await context.manager()).fork(...args),
      forkMany: async (...args) => (await context.manager()).forkMany(...args),
      get: async (id) => (await context.manager()).get(id),
      list: async () => (await context.manager()).list(),
      remove: async (id) => (await context.manager()).remove(id),
      removeAll: async () => (await context.manager()).removeAll(),
    };
    const snapshots = async (): Promise<Snapshots> => (await context.manager()).snapshots();
    this.snapshots = {
      list: async () => (await snapshots()).list(),
      delete: async (name) => (await snapshots()).delete(name),
      prune: async (options) => (await snapshots()).prune(options),
    };
    this.pools = {
      set: async (...args) => (await context.pools()).set(...args),
      list: async () => (await context.pools()).list(),
    };
  }

  static async open({ env }: OpenOptions = {}): Promise<Gilt> {
    return new Gilt(new Context({ ...process.env, ...env }));
  }

  /** One task: starts an overlay, runs the command, records it and removes the overlay. */
  async run(image: string, command: string[], options: RunOptions = {}): Promise<RunInfo> {
    return (await import('./runs.js')).runTask(this.#context, image, command, options);
  }

  async runs(): Promise<RunInfo[]> {
    return (await import('./runs.js')).listRuns(this.#context);
  }

  /** Each platform, and whether this host can build and run it. */
  async platforms(): Promise<Record<PlatformName, PlatformInfo>> {
    return (await import('./doctor.js')).describePlatforms(this.#context);
  }

  async doctor(): Promise<Check[]> {
    return (await import('./doctor.js')).runChecks(this.#context);
  }
}
