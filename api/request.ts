import { hashLocalFile } from '../builders/bases/source-file.js';
import { readHostInputs } from '../builders/host-inputs.js';
import { guestFolder, summarise } from '../builders/operations.js';
import type { LockMode } from '../builders/pins.js';
import { StepCache } from '../builders/step-cache.js';
import { GiltError } from '../host/errors.js';
import { checkName } from '../host/names.js';
import { VERSION } from '../host/package-files.js';
import { withResources } from '../overlays/start-options.js';
import { type LoadOptions, readRecipeFile } from '../recipes/load.js';
import { type LockEntry, lockPathOf } from '../recipes/lock.js';
import { checkFit } from '../recipes/platform-fit.js';
import { hostFilesOf } from '../recipes/recipe.js';
import { keyOf } from '../registry/digest.js';
import type { PlatformName, Resources } from '../registry/settings.js';
import { type BaseSearch, currentBase, lockedBase, remoteBase } from './bases.js';
import type { Job } from './job.js';
import { RecipeLock } from './locks.js';
import { PLATFORMS } from './platforms.js';
import { withoutHostPaths } from './sources.js';

export interface RequestOptions extends LoadOptions {
  /** Replaces the recipe's. Sizes are in bytes. */
  resources?: Partial<Resources>;
  /** The lock file to use, instead of the one beside the recipe. */
  lockFile?: string;
}

/** What a caller asked to build. */
export interface Request {
  job: Job;
  lock: RecipeLock;
  /** A hash of all that goes into a build with that entry, to tell an unchanged recipe. */
  keyWith(entry: LockEntry): string;
}

/** 2025-01-01. Fixed, so that the day of a build leaves no trace in it. */
const DEFAULT_EPOCH = 1_735_689_600;

/** Reads the recipe, its lock and its files, and finds its base. `given` takes the place of the lock's entry. */
export async function readRequest(
  source: string,
  options: RequestOptions,
  mode: LockMode,
  search: BaseSearch,
  given?: LockEntry,
): Promise<Request> {
  const { context } = search;
  if (options.name !== undefined) checkName('image name', options.name);
  const { recipe: loaded, path, texts } = await readRecipeFile(source, options);
  const recipe = { ...loaded, resources: withResources(loaded.resources, options.resources ?? {}) };
  const { from, name } = recipe;
  const image = 'image' in from ? from.image : undefined;
  if (image === name) {
    throw new GiltError('bad-recipe', `The image "${name}" would be its own base, and grow with every build`, {
      hint: 'Give it another name.',
    });
  }

  // Before a base is pulled or built.
  const checkHost = async (platform?: PlatformName): Promise<unknown> =>
    platform && PLATFORMS[platform].checkHost?.(context.host, search.options.emulate ?? false);
  await checkHost(recipe.platform);

  const lock = await RecipeLock.open(context, options.lockFile ?? (path && lockPathOf(path)), name);
  const likely = given ?? lock.entry(recipe.platform, image ?? ('oci' in from ? from.oci : undefined));
  if (mode === 'exact' && !likely) throw lock.missing(recipe.platform);
  const locked = mode === 'update' ? undefined : likely?.base;
  const findBase = mode === 'exact' ? lockedBase : currentBase;
  const base =
    'oci' in from
      ? await remoteBase(from.oci, locked, mode === 'exact', search)
      : image
        ? await findBase(image, locked, search)
        : undefined;
  const platform = recipe.platform ?? base?.platform ?? 'linux-docker';
  checkFit(recipe, platform, base?.platform);
  if (!recipe.platform) await checkHost(platform);
  const entry = given ?? lock.entry(platform);
  if (mode === 'exact' && !entry) throw lock.missing(platform);
  if (mode === 'exact' && entry?.gilt !== VERSION) {
    const message = `The lock is from gilt ${entry?.gilt}. The files that gilt ${VERSION} adds may give another digest.`;
    search.options.onProgress?.({ type: 'notice', message });
  }

  const epoch = (mode === 'exact' ? undefined : readEpoch(context.host.env)) ?? entry?.epoch ?? DEFAULT_EPOCH;
  const inputs = await readHostInputs(recipe, lock.file);
  const cache = new StepCache(context.host.paths, { reusesSteps: true, reusesChoices: true });
  const key = keyOf({
    recipe: withoutHostPaths(recipe),
    files: [...inputs.copied, inputs.context].map(summarise),
    base: base?.digest ?? (await Promise.all(hostFilesOf(from).map(([, file]) => hashLocalFile(file, cache)))),
    gilt: [VERSION, summarise(await guestFolder('.'))],
    platform,
    epoch,
  });
  return {
    job: { recipe, texts, platform, inputs, base, lock: entry, mode, epoch },
    lock,
    keyWith: (final) => keyOf([key, final]),
  };
}

function readEpoch({ SOURCE_DATE_EPOCH: text }: NodeJS.ProcessEnv): number | undefined {
  if (!text) return undefined;
  if (/^\d{1,10}$/.test(text)) return Number(text);
  throw new GiltError('usage', `SOURCE_DATE_EPOCH must be a number of seconds, not ${JSON.stringify(text)}`);
}
