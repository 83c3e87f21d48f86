import { GiltError } from '../host/errors.js';
import type { Architecture } from '../host/host.js';
import { checkName } from '../host/names.js';
import { GiB, MiB } from '../host/units.js';
import type { Digest } from '../registry/digest.js';
import type { NameEntry } from '../registry/local/names.js';
import type { PlatformName, Settings } from '../registry/settings.js';
import type { Context } from './context.js';
import type { CreateOptions, CreateResult } from './create.js';

export interface ImageSummary {
  digest: Digest;
  platform: PlatformName;
  /** The bytes of its files, some of which other images may share. */
  size: number;
  created_at: string;
  description: string;
  /** A VM's top disk, or a container's OCI config. */
  path: string;
  /** The default resources, as texts such as "2G". */
  config: { memory: string; cpus: string; disk: string };
  /** For a clone, the name that it was cloned from. */
  parent?: string;
}

export interface ImageInfo extends ImageSummary, Settings {
  /** Absent for a golden that only a history or an overlay still holds. */
  name?: string;
  arch: Architecture;
  /** Its layers or disks, from the base upwards. */
  files: Digest[];
}

export class Images {
  readonly #context: Context;

  constructor(context: Context) {
    this.#context = context;
  }

  /** Builds a recipe, given as a file or a built-in name, and names the result once its tests pass. */
  async create(recipe: string, options: CreateOptions = {}): Promise<CreateResult> {
    const { createImage } = await import('./create.js');
    return createImage(this.#context, recipe, options);
  }

  async list(): Promise<Record<string, ImageSummary>> {
    const names = [...(await this.#context.store.names())].sort(([a], [b]) => (a < b ? -1 : 1));
    return Object.fromEntries(names.map(([name, entry]) => [name, this.#summarise(entry)]));
  }

  async info(image: string): Promise<ImageInfo> {
    const { store } = this.#context;
    const golden = await this.#context.findGolden(image);
    const names = await store.names();
    const name = names.has(image) ? image : [...names].find(([, { digest }]) => digest === golden.digest)?.[0];
    const past = [...names.values()].flatMap(({ history }) => history).find(({ digest }) => digest === golden.digest);
    const entry = names.get(name ?? '') ?? past ?? (await store.describe(golden, { description: '' }));
    return { name, ...this.#summarise(entry), arch: golden.arch, ...golden.settings, files: golden.files };
  }

  /** Adds a name for a golden. No bytes are copied. */
  async clone(source: string, target: string, { force = false } = {}): Promise<ImageSummary> {
    checkName('image name', target);
    if (source === target) throw new GiltError('usage', `"${source}" cannot be cloned onto itself`);
    using lease = this.#context.store.lease();
    const golden = await this.#context.findGolden(source, lease);
    const details = { description: `Clone of ${source}`, parent: source };
    return this.#summarise(await this.#context.store.setName(target, golden, details, { replace: force }));
  }

  /** Removes a name and its history. Files stay for as long as another name or an overlay uses them. */
  async delete(name: string): Promise<void> {
    if (!(await this.#context.store.deleteName(name))) throw await this.#context.noSuchImage(name);
    await this.#context.freeUnused();
  }

  #summarise(entry: Omit<NameEntry, 'history'>): ImageSummary {
    const { digest, platform, size, created_at, description, main_file, resources, parent } = entry;
    const config = { memory: exactSize(resources.memory), cpus: `${resources.cpus}`, disk: exactSize(resources.disk) };
    return {
      digest,
      platform,
      size,
      created_at,
      description,
      path: this.#context.store.blobPath(main_file),
      config,
      parent,
    };
  }
}

function exactSize(bytes: number): string {
  return bytes % GiB === 0 ? `${bytes / GiB}G` : `${Math.ceil(bytes / MiB)}M`;
}
