import { unless } from '../../host/errors.js';
import { inStep, notify } from '../../host/progress.js';
import { COMMAND_TIMEOUT_MS } from '../../machine/readiness.js';
import { LocalManager } from '../../overlays/local-manager.js';
import { type ManagedOverlay, startOne } from '../../overlays/manager.js';
import { prepareStart } from '../../overlays/start.js';
import type { LockEntry } from '../../recipes/lock-entry.js';
import type { Golden } from '../../registry/golden.js';
import type { BuildRun, Built } from './build.js';
import type { BuildScope } from './job.js';
import { grantOf, type Job } from './job.js';
import type { Planned } from './plan.js';

/** Makes the warm state, and runs the recipe's tests in an overlay that is then thrown away. */
export async function testGolden(
  { context, options: { warm, emulate, network } }: BuildScope,
  golden: Golden,
  job: Job,
  { onProgress, signal, failed }: BuildRun,
): Promise<void> {
  const tests = job.recipe.test;
  if (warm === false && tests.length === 0) return;
  const options = {
    cold: warm === false,
    emulate,
    network,
    allow: network === 'none' ? [] : grantOf(job),
    ephemeral: true,
    signal,
  };
  await prepareStart(context, golden.digest, golden, { ...options, onProgress });
  if (tests.length === 0) return;
  const call = { onProgress, signal };
  const start = (): Promise<ManagedOverlay> => startOne(new LocalManager(context), { image: golden.digest }, options);
  const overlay = await inStep('Start an overlay for the tests', call, start);
  try {
    const machine = await overlay.machine();
    for (const test of tests) {
      await inStep(`test: ${test.trim().split('\n')[0]}`, call, () =>
        machine.mustRun('Its command', machine.system.script(test), { ...call, timeoutMs: COMMAND_TIMEOUT_MS }),
      );
    }
  } catch (error) {
    if (failed && !signal?.aborted) await overlay.disown().then(() => failed.keptAs(overlay.id, golden.platform));
    throw error;
  } finally {
    if (!failed?.advice) await unless(overlay.remove(), 'not-found');
  }
}

/** Saves the lock, and points the recipe's name at the golden. Returns the lock's entry. */
export async function nameGolden(
  { context }: BuildScope,
  { job, lock, keyWith }: Planned,
  built: Built,
  run: BuildRun,
): Promise<LockEntry> {
  run.signal?.throwIfAborted();
  const { name, description = '' } = job.recipe;
  const entry = job.mode === 'exact' ? (job.lock as LockEntry) : built.source.lock;
  if (!(await lock.save(job.platform, entry)))
    notify(run, `${lock.file} cannot be written, so only the golden has the lock.`);
  const details = {
    description,
    build_key: keyWith(entry),
    promise: built.promise,
    source: built.sourceDigest,
    allow: built.golden.settings.allow && grantOf(job),
  };
  await context.store.setName(name, built.golden, details);
  return entry;
}
