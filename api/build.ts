import { join } from 'node:path';
import { bootstrapDebian } from '../builders/bases/debian.js';
import type { Base, Build, Builder } from '../builders/build.js';
import { Downloads } from '../builders/downloads.js';
import { Pins } from '../builders/pins.js';
import { planBuild } from '../builders/plan.js';
import { asForeign } from '../builders/qemu/foreign.js';
import { checkSecrets } from '../builders/secrets.js';
import { StepCache } from '../builders/step-cache.js';
import { useCaches } from '../host/caches.js';
import { HOST_ARCHITECTURE } from '../host/host.js';
import type { CallOptions } from '../host/progress.js';
import { createStaging } from '../host/staging.js';
import { type GoldenPromise, weakestOf } from '../registry/attachments.js';
import type { Digest } from '../registry/digest.js';
import type { Golden } from '../registry/golden.js';
import type { Lease } from '../registry/local/leases.js';
import { DEFAULT_SETTINGS, WINDOWS_SETTINGS } from '../registry/settings.js';
import { BuildLog } from './build-log.js';
import type { Context } from './context.js';
import { FailedMachine } from './debug.js';
import type { Job, JobOptions } from './job.js';
import { builderFor, PLATFORMS } from './platforms.js';
import { attachSource, type Source } from './sources.js';

export interface Built {
  golden: Golden;
  promise: GoldenPromise;
  source: Source;
  sourceDigest: Digest;
}

/** What the last part of a build reports to, so that it shares the build's log and its handling of failures. */
export interface Finish extends CallOptions {
  log: string;
  failed: FailedMachine | undefined;
}

export interface RunOptions extends JobOptions {
  /** Neither reads the step cache nor adds to it. */
  isolated?: boolean;
}

/** Builds a golden, which only `lease` keeps, and hands it to `finish`. */
export async function runJob<T>(
  context: Context,
  job: Job,
  lease: Lease,
  options: RunOptions,
  finish: (built: Built, call: Finish) => Promise<T>,
): Promise<T> {
  const { host, store, drivers } = context;
  const { recipe, platform, epoch } = job;
  const builder = await PLATFORMS[platform].builder();
  builder.check?.(recipe.from, job.base?.medium ?? ('disk' in recipe.from ? 'disks' : 'layers'), host);
  const secrets = checkSecrets(options.secrets);
  const log = new BuildLog(host.paths, recipe.name, options.onProgress);
  const call = { onProgress: log.onProgress, signal: options.signal };
  const failed = options.debug ? new FailedMachine(context, recipe.name, lease, options) : undefined;
  try {
    using _caches = await useCaches(host.paths, options.signal);
    await using staging = await createStaging(host.paths);
    await using downloads = new Downloads(host);
    await (await context.manager()).watchOver();
    const reusesSteps = options.cache !== false;
    const cache = new StepCache(host.paths, {
      reusesSteps,
      reusesChoices: reusesSteps && job.mode !== 'update',
      folder: options.isolated ? join(staging.folder, 'steps') : undefined,
    });
    await using _trail = await cache.compareWithLast([host.paths.storeId, recipe.name, platform]);
    const pins = new Pins(job.lock, job.mode);
    const build: Build = {
      ...call,
      host,
      drivers,
      cache,
      folder: staging.folder,
      emulate: options.emulate ?? false,
      epoch,
      pins,
      downloads,
      secrets,
      downloadIso: options.downloadIso,
      acceptLicence: options.acceptLicence,
      watchScreen: options.watchScreen,
    };

    const given = await makeBase(job, builder, build);
    const foreign = asForeign(recipe, given);
    const [base, maker] = foreign ? [foreign, await builderFor(platform, foreign.settings)] : [toAdopt(given), builder];
    const plan = await planBuild(recipe, base, job.inputs, maker.dialect);
    build.keepFailed = failed && ((folder, stack) => failed.keep(folder, stack, plan.settings, platform));
    const made = await maker.build(plan, build);
    const { medium, files, extras, isExact, arch = HOST_ARCHITECTURE, settings = plan.settings } = made;
    const golden = await store.add({ platform, arch, settings, medium }, files, lease, extras);
    const basePromise = job.base?.promise ?? ('debian' in recipe.from ? 'bit-identical' : 'pinned-inputs');
    const promise = weakestOf(basePromise, isExact ? 'bit-identical' : 'pinned-inputs');
    const attached = await attachSource(store, { job, base, isExact }, build, lease);
    return await finish({ golden, promise, ...attached }, { ...call, log: log.file, failed });
  } catch (error) {
    options.signal?.throwIfAborted();
    throw log.explain(error, failed?.advice);
  }
}

/** The screen that a foreign disk was given says nothing of whether it has a display server. */
function toAdopt(base: Base): Base {
  const { settings, isForeign } = base;
  return isForeign && !settings.is_windows ? { ...base, settings: { ...settings, display: undefined } } : base;
}

async function makeBase({ base, recipe, platform, inputs }: Job, builder: Builder, build: Build): Promise<Base> {
  const { from } = recipe;
  if (base) {
    build.pins.setBase(base.locked, `${base.locked.image ?? base.locked.oci} (${base.locked.digest})`);
    return base;
  }
  if ('disk' in from) {
    const usual = platform === 'windows-qemu' ? WINDOWS_SETTINGS : DEFAULT_SETTINGS;
    return (await import('../builders/bases/disk.js')).importDisk(from, usual, build);
  }
  if ('dockerfile' in from)
    return (await import('../builders/bases/dockerfile.js')).buildDockerfile(from.dockerfile, inputs.context, build);
  if (builder.install) return builder.install(recipe, build);
  const { debian } = from as { debian: string };
  build.pins.setBase({ debian }, `Debian ${debian}`);
  return {
    medium: 'layers',
    files: [await bootstrapDebian(debian, build, build.pins.packages)],
    settings: DEFAULT_SETTINGS,
  };
}
