import { basename, join } from 'node:path';
import { explainFullDisk } from '../host/disk-space.js';
import { randomId } from '../host/files.js';
import type { CallOptions } from '../host/progress.js';
import { spendReserve } from '../host/reserve.js';
import { moveToTrash } from '../host/staging.js';
import type { Driver } from '../machine/driver.js';
import { unlessRemoved } from './cancellation.js';
import type { Context } from './context.js';
import type { HeldOverlay } from './manager.js';
import { Standbys } from './pools/standbys.js';
import type { OverlayRecord } from './records.js';
import { infoOf } from './status.js';
import type { OverlayInfo } from './types.js';

/** Gives an overlay a new machine and moves its old ones to the trash. After a failure, a machine that ran goes on. */
export async function replaceMachine(context: Context, held: HeldOverlay, call: CallOptions): Promise<OverlayInfo> {
  using work = await unlessRemoved(context.host.paths, held.record.id, call.signal);
  try {
    if (!(await takeStandby(context, held))) await startAnew(context, held, { ...call, signal: work.signal });
    return infoOf(held.record, 'running');
  } catch (error) {
    throw explainFullDisk(context.host.paths, error);
  } finally {
    await context.service.ensureRunning();
  }
}

async function takeStandby({ host, records }: Context, { record: old, driver, spec }: HeldOverlay): Promise<boolean> {
  const { paths } = host;
  await spendReserve(paths, { sparingly: true });
  const standbys = new Standbys(paths);
  if ((await standbys.matching(spec)).length === 0) return false;
  await records.write({ ...old, phase: 'resetting' });
  const standby = await standbys.take(driver, spec, records.folder(old.id));
  await records.write(standby ? { ...old, machine: standby, location: spec.location, phase: 'ready' } : old);
  if (!standby) return false;
  for (const folder of await records.machineFolders(old.id)) {
    if ([standby, old.spare].includes(basename(folder))) continue;
    // Nobody waits for this: if it fails or this process ends first, the service frees the machine in a moment.
    driver.halt(await moveToTrash(paths, folder, old.instance)).catch(() => {});
  }
  return true;
}

async function startAnew({ host, records }: Context, held: HeldOverlay, call: CallOptions): Promise<void> {
  const { record: old, driver, spec } = held;
  const record: OverlayRecord = { ...old, machine: old.spare ?? randomId(), spare: undefined, phase: 'resetting' };
  const folder = records.machineFolder(record);
  const previous = records.machineFolder(old);
  let discarded = (await records.machineFolders(old.id)).filter((other) => other !== folder);
  if (!driver.unhalt) await driver.prepare(spec, { signal: call.signal });
  await records.write(record);

  // An old machine that cannot be halted, as when its engine is gone, is left to the trash.
  const halting = Promise.allSettled(discarded.map((other) => driver.halt(other)));
  // An overlay that is reset once will be again. Its next machine is set up while this one's programs start.
  const spare = randomId();
  const spareFolder = join(records.folder(old.id), spare);
  const staging = driver.stage?.(spareFolder, spec).then(
    () => true,
    () => false,
  );
  try {
    await driver.start(folder, spec, call);
    const hasSpare = await staging;
    await records.write({ ...record, location: spec.location, phase: 'ready', spare: hasSpare ? spare : undefined });
    if (hasSpare === false) discarded.push(spareFolder);
  } catch (error) {
    discarded.push(folder, spareFolder);
    await halting;
    if (old.phase === 'ready' && (await goesOn(driver, previous))) {
      discarded = discarded.filter((other) => other !== previous);
      await spendReserve(host.paths);
      await records.write({ ...old, spare: undefined });
    }
    throw error;
  } finally {
    await Promise.all([halting, staging]);
    for (const other of discarded) await moveToTrash(host.paths, other, old.instance);
  }
}

/** Lets a halted machine go on, and returns whether it still runs. One whose engine gives no answer may well do so. */
async function goesOn(driver: Driver, folder: string): Promise<boolean> {
  await driver.unhalt?.(folder).catch(() => {});
  return driver.isAlive(folder).catch(() => true);
}
