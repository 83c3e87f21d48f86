import { availableParallelism } from 'node:os';
import { explainFullDisk } from '../host/disk-space.js';
import { randomId } from '../host/files.js';
import { checkName, NAME_PATTERN } from '../host/names.js';
import { mapParallel } from '../host/parallel.js';
import { identify } from '../host/processes.js';
import type { Golden } from '../registry/golden.js';
import type { Context } from './context.js';
import { discardOverlay, removeOverlay } from './discard.js';
import { type Blueprint, blueprintOf, findGolden } from './goldens.js';
import type { NameAt, Origin } from './manager.js';
import { Standbys } from './pools/standbys.js';
import { expiryAfter } from './records.js';
import { findSnapshot, type Snapshot } from './snapshots/records.js';
import { type Choices, gatewayFor, resolveForkOptions, resolveStartOptions } from './start-options.js';
import type { StartOptions } from './types.js';

type Prepared = Blueprint & { choices: Choices };

/** Checks the options, and does the slow work that a first start would do, such as making warm state. */
export async function prepareStart(
  context: Context,
  golden: Golden,
  options: StartOptions,
  count = 1,
  snapshot?: Snapshot,
): Promise<Prepared> {
  const choices = snapshot
    ? resolveForkOptions(golden.settings, snapshot, options, count)
    : resolveStartOptions(golden.settings, options, count);
  await context.service.ensureRunning();
  const { driver, spec } = await blueprintOf(context, golden, choices);
  await driver.prepare(spec, options).catch((error) => Promise.reject(explainFullDisk(context.host.paths, error)));
  return { golden, driver, spec, choices };
}

/** Whether a start would find its machine waiting. */
export async function hasStandby(context: Context, image: string, options: StartOptions): Promise<boolean> {
  const golden = await findGolden(context, image);
  const { driver, spec } = await blueprintOf(context, golden, resolveStartOptions(golden.settings, options, 1));
  return (await new Standbys(context.host.paths).matching(driver, spec)).length > 0;
}

/** All start, or none is left. Returns their ids. */
export async function startOverlays(
  context: Context,
  origin: Origin,
  count: number,
  nameAt: NameAt,
  options: StartOptions,
): Promise<string[]> {
  const lastName = nameAt(count - 1);
  if (lastName !== undefined) await context.records.checkFree(checkName('overlay id', lastName));
  using lease = context.store.lease();
  const snapshot = 'snapshot' in origin ? await findSnapshot(context.host.paths, origin.snapshot) : undefined;
  const { image } = snapshot ?? (origin as { image: string });
  const golden = await findGolden(context, snapshot?.digest ?? image, lease);
  const prepared = await prepareStart(context, golden, options, count, snapshot);
  const stem = snapshot?.name ?? (NAME_PATTERN.test(image) ? image : 'task');

  const ids: string[] = [];
  try {
    await mapParallel([...Array(count).keys()], availableParallelism(), async (index) => {
      const id = nameAt(index) ?? `${stem.slice(0, 80)}-${randomId().slice(0, 6)}`;
      await startOverlay(context, id, image, prepared, options);
      ids[index] = id;
    });
    return ids;
  } catch (error) {
    await Promise.allSettled(ids.map((id) => removeOverlay(context, id)));
    throw error;
  }
}

async function startOverlay(
  context: Context,
  id: string,
  image: string,
  { golden, driver, spec, choices }: Prepared,
  options: StartOptions,
): Promise<void> {
  const { host, records, service } = context;
  const { serve, ttlMs, ephemeral, commitTo } = options;
  using _lock = await records.lock(id, options.signal);
  await records.checkFree(id);
  try {
    const created = await records.create({
      ...{ id, image, digest: golden.digest, platform: golden.platform },
      ...choices,
      gateway: serve ? gatewayFor(golden.settings, serve === true ? {} : serve) : undefined,
      commit_to: commitTo,
      phase: 'starting',
      owner: identify(process.pid),
    });
    await service.ensureRunning();
    const record = await service.bindPorts(created);
    const standby = await new Standbys(host.paths).take(driver, spec, records.folder(id));
    if (!standby) await driver.start(records.machineFolder(record), spec, options);
    options.signal?.throwIfAborted();
    await records.write({
      ...record,
      ...(ttlMs !== undefined && expiryAfter(ttlMs)),
      machine: standby ?? record.machine,
      phase: 'ready',
      owner: ephemeral ? record.owner : undefined,
    });
  } catch (error) {
    const failure = explainFullDisk(host.paths, error);
    // What cannot be cleared now stays in the trash. The first failure is the one to report.
    await discardOverlay(context, id).catch(() => {});
    throw failure;
  }
}
