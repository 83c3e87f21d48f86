import type { LockMode } from '../builders/pins.js';
import { GiltError } from '../host/errors.js';
import { inStep } from '../host/progress.js';
import { COMMAND_TIMEOUT_MS } from '../overlays/readiness.js';
import type { LockEntry } from '../recipes/lock.js';
import type { Digest } from '../registry/digest.js';
import type { Golden } from '../registry/golden.js';
import type { Lease } from '../registry/local/leases.js';
import type { BaseSearch } from './bases.js';
import { type Finish, runJob } from './build.js';
import type { Context } from './context.js';
import type { JobOptions } from './job.js';
import { lockKey } from './locks.js';
import { type Request, type RequestOptions, readRequest } from './request.js';

export interface CreateOptions extends JobOptions, RequestOptions {
  /** Take exactly what the lock says, and fail where it says nothing. */
  locked?: boolean;
  /** `false` leaves a VM's warm state to its first start. */
  warm?: boolean;
  /** Build even when the recipe is unchanged. */
  force?: boolean;
  /** With `dockerImage` and the built-in `linux-docker`: take the image from this computer. */
  skipPull?: boolean;
}

export interface CreateResult {
  name: string;
  digest: Digest;
  /** The build's log. Absent when the recipe was unchanged and nothing was done. */
  log?: string;
}

export interface LockOptions extends Omit<CreateOptions, 'locked' | 'force'> {
  /** Choose every version and hash anew. */
  update?: boolean;
}

export interface LockResult {
  /** Absent for a built-in recipe, whose lock is kept with its golden. */
  path?: string;
  /** PLATFORM/ARCHITECTURE. */
  key: string;
  entry: LockEntry;
  previous?: LockEntry;
}

interface Outcome {
  golden: Golden;
  entry: LockEntry;
  log?: string;
}

export async function createImage(context: Context, source: string, options: CreateOptions): Promise<CreateResult> {
  const { dockerImage, name = source } = options;
  // As in cua-bench, such an image is taken as it is, since it has a desktop of its own.
  if (dockerImage && source === 'linux-docker') {
    if (options.locked || options.lockFile || options.distro || (options.platform ?? source) !== source) {
      throw new GiltError(
        'usage',
        'With linux-docker, --docker-image builds nothing, so it takes no lock, distro or platform',
        {
          hint: 'To build on that image, write a recipe with "from: { oci: REF }".',
        },
      );
    }
    const { digest } = await (await import('./cua-bench.js')).useDockerImage(context, dockerImage, {
      ...options,
      name,
    });
    return { name, digest };
  }
  return withRequest(context, source, options, options.locked ? 'exact' : 'fill', async (request, search) => {
    const { golden, log } =
      (await findUnchanged(request, search, options)) ?? (await buildAndName(request, search, options));
    return { name: request.job.recipe.name, digest: golden.digest, log };
  });
}

/** What a step would install depends on the steps before it, so this builds too. A later build finds all of it cached. */
export function lockRecipe(context: Context, source: string, options: LockOptions): Promise<LockResult> {
  return withRequest(context, source, options, options.update ? 'update' : 'fill', async (request, search) => {
    const { job, lock } = request;
    const buildOnly = (): Promise<{ entry: LockEntry }> =>
      runJob(context, job, search.lease, options, async (built) => ({ entry: built.source.lock }));
    const { entry } =
      (await findUnchanged(request, search, { ...options, force: options.update })) ??
      (await (lock.file ? buildOnly() : buildAndName(request, search, options)));
    if (!(await lock.save(job.platform, entry)))
      throw new GiltError('usage', `${lock.file} cannot be written`, { hint: 'Name another place with --lock FILE.' });
    return { path: lock.file, key: lockKey(job.platform), entry, previous: job.lock };
  });
}

export function baseSearch(context: Context, lease: Lease, all: CreateOptions): BaseSearch {
  const { onProgress, signal, emulate, warm, secrets, downloadIso, acceptLicence, watchScreen } = all;
  const options = { onProgress, signal, emulate, warm, secrets, downloadIso, acceptLicence, watchScreen };
  const search: BaseSearch = {
    context,
    lease,
    options,
    async buildBuiltin(name, entry, isExact) {
      const request = await readRequest(name, {}, isExact ? 'exact' : 'fill', search, entry);
      if (await context.store.find(name))
        return runJob(context, request.job, lease, options, async ({ golden }) => golden);
      return (await buildAndName(request, search, options)).golden;
    },
  };
  return search;
}

function withRequest<T>(
  context: Context,
  source: string,
  options: CreateOptions,
  mode: LockMode,
  work: (request: Request, search: BaseSearch) => Promise<T>,
): Promise<T> {
  return context.withLease(async (lease) => {
    const search = baseSearch(context, lease, options);
    return work(await readRequest(source, options, mode, search), search);
  });
}

async function findUnchanged(
  { job, lock, keyWith }: Request,
  { context }: BaseSearch,
  options: CreateOptions,
): Promise<Outcome | undefined> {
  const { store } = context;
  const { name } = job.recipe;
  if (options.force || options.cache === false) {
    // This keeps the build from taking a damaged file out of the step cache.
    const { digest, source } = (await store.entryOf(name)) ?? {};
    await store.findDamaged([digest ?? [], source ?? []].flat(), options.signal);
    return undefined;
  }
  // A lock file that has gone missing is written again from the golden's copy.
  const entry = job.lock ?? (await context.sourceOf(name))?.lock;
  if (!entry || (await store.names()).get(name)?.build_key !== keyWith(entry)) return undefined;
  const golden = await store.find(name);
  if (!golden || store.missingFile(golden)) return undefined;
  await lock.save(job.platform, entry);
  return { golden, entry };
}

function buildAndName(
  { job, lock, keyWith }: Request,
  { context, lease }: BaseSearch,
  options: CreateOptions,
): Promise<Outcome> {
  const { name, description = '', test } = job.recipe;
  return runJob(context, job, lease, options, async ({ golden, promise, source, sourceDigest }, call) => {
    await tryOut(context, golden, test, options, call);
    options.signal?.throwIfAborted();
    const entry = job.mode === 'exact' ? (job.lock as LockEntry) : source.lock;
    if (!(await lock.save(job.platform, entry)))
      call.onProgress?.({
        type: 'notice',
        message: `${lock.file} cannot be written, so only the golden has the lock.`,
      });
    await context.store.setName(name, golden, {
      description,
      build_key: keyWith(entry),
      promise,
      source: sourceDigest,
    });
    return { golden, entry, log: call.log };
  });
}

/** Makes the warm state, and runs the recipe's tests in an overlay that is then thrown away. */
async function tryOut(
  context: Context,
  golden: Golden,
  tests: string[],
  { warm, emulate }: CreateOptions,
  { onProgress, signal, failed }: Finish,
): Promise<void> {
  if (warm === false && tests.length === 0) return;
  const manager = await context.manager();
  const options = { cold: warm === false, emulate, ephemeral: true, signal };
  await manager.prepare(golden, { ...options, onProgress });
  if (tests.length === 0) return;
  const call = { onProgress, signal };
  const overlay = await inStep('Start an overlay for the tests', call, () => manager.start(golden.digest, options));
  try {
    const machine = await manager.machine(overlay.id);
    for (const test of tests) {
      const title = `test: ${test.trim().split('\n')[0]}`;
      await inStep(title, call, () =>
        machine.mustRun('Its command', machine.system.script(test), { ...call, timeoutMs: COMMAND_TIMEOUT_MS }),
      );
    }
  } catch (error) {
    if (failed && !signal?.aborted)
      await manager.disown(overlay.id).then(() => failed.keptAs(overlay.id, golden.platform));
    throw error;
  } finally {
    if (!failed?.advice) await overlay[Symbol.asyncDispose]();
  }
}
