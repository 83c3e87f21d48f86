import type { Builder } from '../builders/build.js';
import { inputsOf } from '../builders/operations.js';
import { type Base, type Plan, planBuild } from '../builders/plan.js';
import { StepCache } from '../builders/step-cache.js';
import { GiltError } from '../host/errors.js';
import { HOST_ARCHITECTURE } from '../host/host.js';
import { checkName } from '../host/names.js';
import { type CallOptions, inStep } from '../host/progress.js';
import { createStaging } from '../host/staging.js';
import { COMMAND_TIMEOUT_MS } from '../overlays/readiness.js';
import { withResources } from '../overlays/start-options.js';
import { shell } from '../overlays/transport.js';
import { isBuiltinRecipe } from '../recipes/builtins.js';
import { type LoadOptions, loadRecipe } from '../recipes/load.js';
import type { Recipe } from '../recipes/recipe.js';
import { type Digest, keyOf } from '../registry/digest.js';
import type { Golden } from '../registry/golden.js';
import type { Lease } from '../registry/local/leases.js';
import type { Resources } from '../registry/settings.js';
import { BuildLog } from './build-log.js';
import type { Context } from './context.js';
import { PLATFORMS } from './platforms.js';

export interface CreateOptions extends CallOptions, LoadOptions {
  /** Replaces the recipe's. Sizes are in bytes. */
  resources?: Partial<Resources>;
  /** `false` runs every step again. */
  cache?: boolean;
  /** `false` leaves a VM's warm state to its first start. */
  warm?: boolean;
  /** Build even when the recipe is unchanged. */
  force?: boolean;
  /** Emulate a VM even where KVM works. */
  emulate?: boolean;
}

export interface CreateResult {
  name: string;
  digest: Digest;
  /** The build's log. Absent when the recipe was unchanged and nothing was done. */
  log?: string;
}

/** 2025-01-01. Fixed, so that the day of a build leaves no trace in it. */
const DEFAULT_EPOCH = 1_735_689_600;

export async function createImage(context: Context, source: string, options: CreateOptions): Promise<CreateResult> {
  const { host, store } = context;
  if (options.name !== undefined) checkName('image name', options.name);
  const loaded = await loadRecipe(source, options);
  const recipe = { ...loaded, resources: withResources(loaded.resources, options.resources ?? {}) };
  const { name, description = '' } = recipe;
  const epoch = readEpoch(host.env);

  using lease = store.lease();
  const base = await findBase(context, recipe, lease, options);
  const platform = recipe.platform ?? (base as { golden: Golden }).golden.platform;
  const builder = await PLATFORMS[platform].builder();
  const plan = await planBuild(recipe, base);
  const build_key = keyOf([platform, description, recipe.test, epoch, await planInputs(plan, builder)]);
  const current = await store.find(name);
  const isUnchanged =
    current && (await store.names()).get(name)?.build_key === build_key && store.missingFile(current) === undefined;
  if (isUnchanged && !options.force && options.cache !== false) return { name, digest: current.digest };

  builder.check(plan, host);
  const log = new BuildLog(host.paths, name, options.onProgress);
  const call = { onProgress: log.onProgress, signal: options.signal };
  try {
    await using staging = await createStaging(host.paths);
    await (await context.manager()).watchOver();
    const cache = new StepCache(host.paths, { reuse: options.cache !== false });
    const build = {
      ...call,
      host,
      drivers: context.drivers,
      cache,
      folder: staging.folder,
      epoch,
      emulate: options.emulate ?? false,
    };
    const { medium, files } = await builder.build(plan, build);
    const golden = await store.add(
      { platform, arch: HOST_ARCHITECTURE, settings: plan.settings, medium },
      files,
      lease,
    );
    await tryOut(context, golden, recipe.test, { ...options, ...call });
    options.signal?.throwIfAborted();
    await store.setName(name, golden, { description, build_key });
    return { name, digest: golden.digest, log: log.file };
  } catch (error) {
    options.signal?.throwIfAborted();
    throw log.explain(error);
  } finally {
    lease[Symbol.dispose]();
    // What stays behind is found by the next collection, and must not change this build's outcome.
    await context.freeUnused().catch(() => {});
  }
}

async function findBase(context: Context, { from, name }: Recipe, lease: Lease, options: CreateOptions): Promise<Base> {
  if ('debian' in from) return { debian: from.debian, mirror: context.host.env.GILT_DEBIAN_MIRROR || undefined };
  if (from.image === name) {
    throw new GiltError('bad-recipe', `The image "${name}" would be its own base, and grow with every build`, {
      hint: 'Give it another name.',
    });
  }
  if (!(await context.store.find(from.image)) && (await isBuiltinRecipe(from.image))) {
    const { onProgress, signal, emulate, warm } = options;
    onProgress?.({ type: 'notice', message: `Building the base ${from.image} first.` });
    await createImage(context, from.image, { onProgress, signal, emulate, warm });
  }
  const golden = await context.findGolden(from.image, lease);
  context.store.checkWhole(golden);
  return { golden, files: context.store.filesOf(golden) };
}

async function planInputs({ base, operations, runtime, settings }: Plan, builder: Builder): Promise<unknown> {
  return [
    'golden' in base ? base.golden.digest : base,
    [...operations, runtime].map(inputsOf),
    settings,
    await builder.fingerprint(),
  ];
}

/** Makes the warm state, and runs the recipe's tests in an overlay that is then thrown away. */
async function tryOut(
  context: Context,
  golden: Golden,
  tests: string[],
  { warm, emulate, onProgress, signal }: CreateOptions,
): Promise<void> {
  const manager = await context.manager();
  const options = { cold: warm === false, emulate, ephemeral: true, signal };
  await manager.prepare(golden, { ...options, onProgress });
  if (tests.length === 0) return;
  const call = { onProgress, signal };
  await using overlay = await inStep('Start an overlay for the tests', call, () =>
    manager.start(golden.digest, options),
  );
  const machine = await manager.machine(overlay.id);
  for (const test of tests) {
    const title = `test: ${test.trim().split('\n')[0]}`;
    await inStep(title, call, () =>
      machine.mustRun('Its command', shell(test), { ...call, timeoutMs: COMMAND_TIMEOUT_MS }),
    );
  }
}

function readEpoch({ SOURCE_DATE_EPOCH: text }: NodeJS.ProcessEnv): number {
  if (!text) return DEFAULT_EPOCH;
  if (/^\d{1,10}$/.test(text)) return Number(text);
  throw new GiltError('usage', `SOURCE_DATE_EPOCH must be a number of seconds, not ${JSON.stringify(text)}`);
}
