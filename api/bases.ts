import type { InstallOptions } from '../builders/build.js';
import { notLocked } from '../builders/pins.js';
import { GiltError } from '../host/errors.js';
import { createStaging } from '../host/staging.js';
import { isBuiltinRecipe } from '../recipes/builtins.js';
import type { LockEntry, LockedBase } from '../recipes/lock.js';
import type { Golden } from '../registry/golden.js';
import type { Lease } from '../registry/local/leases.js';
import { parseReference } from '../registry/remote/reference.js';
import { isForeign } from '../registry/settings.js';
import { runJob } from './build.js';
import type { Context } from './context.js';
import type { CreateOptions } from './create.js';
import type { GivenBase, Job } from './job.js';
import { checkLinux } from './platforms.js';
import { jobOf, type Source } from './sources.js';

export interface BaseSearch {
  context: Context;
  lease: Lease;
  options: Pick<CreateOptions, 'onProgress' | 'signal' | 'emulate' | 'warm' | 'secrets' | keyof InstallOptions>;
  /** Builds a built-in recipe, from the lock's entry for it if there is one. It is named unless the name is taken. */
  buildBuiltin(name: string, lock: LockEntry | undefined, isExact: boolean): Promise<Golden>;
}

/** The golden that the name stands for now. A built-in one is built if need be. */
export async function currentBase(
  image: string,
  locked: LockedBase | undefined,
  search: BaseSearch,
): Promise<GivenBase> {
  const { context, lease, options } = search;
  if (!(await context.store.find(image)) && (await isBuiltinRecipe(image))) {
    options.onProgress?.({ type: 'notice', message: `Building the base ${image} first.` });
    await search.buildBuiltin(image, locked?.image === image ? locked.lock : undefined, false);
  }
  const golden = await context.findGolden(image, lease);
  const { digest } = golden;
  const { promise } = (await context.store.entryOf(image, digest)) ?? {};
  return asBase(context, golden, { image, digest, promise, lock: (await context.sourceOf(image))?.lock });
}

/** The very golden that the lock names. One that the store lacks is built again from the lock's entry for it. */
export async function lockedBase(
  image: string,
  locked: LockedBase | undefined,
  search: BaseSearch,
): Promise<GivenBase> {
  const { context, lease, options } = search;
  if (locked?.image !== image || !locked.digest) throw notLocked(`the base ${image}`);
  const stored = await context.store.find(locked.digest, lease);
  if (stored && !context.store.missingFile(stored)) return asBase(context, stored, locked);

  const source = await context.sourceOf(image);
  const isBuiltin = await isBuiltinRecipe(image);
  if (!locked.lock || !(isBuiltin || source)) {
    throw new GiltError('not-found', `The lock needs the base ${image} as ${locked.digest}, which this store lacks`, {
      hint: locked.lock
        ? `Build ${image} from its recipe first. gilt can then make the locked version of it.`
        : 'It was not built from a recipe, so it has to come from the store that has it.',
    });
  }
  options.onProgress?.({ type: 'notice', message: `Building the base ${image} first, as the lock has it.` });
  const golden = isBuiltin
    ? await search.buildBuiltin(image, locked.lock, true)
    : await rebuild(source as Source, locked.lock, search, (job) =>
        runJob(context, job, lease, options, async (built) => built.golden),
      );
  if (golden.digest === locked.digest) return asBase(context, golden, locked);
  throw new GiltError(
    'mismatch',
    `The base ${image} came out as ${golden.digest}, and the lock needs ${locked.digest}`,
    {
      hint: 'Its recipe or gilt has changed, or it is not bit-identical. To take the base as it is now, build without --locked.',
    },
  );
}

/** The image that the lock has for the reference, or else the one that the registry has now. */
export async function remoteBase(
  oci: string,
  locked: LockedBase | undefined,
  isExact: boolean,
  { context, lease, options }: BaseSearch,
): Promise<GivenBase> {
  const pinned = locked?.oci === oci ? locked : undefined;
  if (isExact && !pinned?.manifest) throw notLocked(`the base ${oci}`);
  const stored = pinned?.digest && (await context.store.find(pinned.digest, lease));
  if (stored && !context.store.missingFile(stored)) return asBase(context, stored, pinned);
  const { fetchImage } = await import('./share.js');
  const wanted = parseReference(oci);
  const { parcel, reference } = await fetchImage(
    context,
    { ...wanted, digest: pinned?.manifest ?? wanted.digest },
    lease,
    options,
  );
  const { golden, details } = parcel;
  // The manifest's digest fixes all of an image that gilt did not build.
  const promise = details.promise ?? 'bit-identical';
  return asBase(context, golden, { oci, manifest: parseReference(reference).digest, digest: golden.digest, promise });
}

/** Hands `run` the job that builds `source` again with `lock`. */
export async function rebuild<T>(
  source: Source,
  lock: LockEntry,
  search: BaseSearch,
  run: (job: Job) => Promise<T>,
): Promise<T> {
  const { host, store } = search.context;
  checkLinux(source.platform, 'Building again from the lock');
  await using staging = await createStaging(host.paths);
  const job = await jobOf(store, source, lock, staging.folder);
  const { from } = job.recipe;
  if ('image' in from) job.base = await lockedBase(from.image, lock.base, search);
  else if ('oci' in from) job.base = await remoteBase(from.oci, lock.base, true, search);
  else if (!job.base && !('debian' in from))
    throw new GiltError('bad-store', "The image's recipe came without its base");
  return await run(job);
}

function asBase({ store }: Context, golden: Golden, locked: LockedBase): GivenBase {
  store.checkWhole(golden);
  const { digest, medium } = golden;
  const isBare = golden.settings.control === 'none' && golden.settings.user === 'root' && medium === 'disks';
  const settings = isBare ? { ...golden.settings, user: 'user' } : golden.settings;
  return {
    digest,
    medium,
    settings,
    isForeign: isForeign(golden.settings),
    extras: store.extrasOf(golden),
    platform: golden.platform,
    files: store.filesOf(golden),
    promise: locked.promise ?? 'pinned-inputs',
    locked,
  };
}
