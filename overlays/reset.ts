import { basename, join } from 'node:path';
import { randomId } from '../host/files.js';
import type { Paths } from '../host/paths.js';
import type { CallOptions } from '../host/progress.js';
import { spendReserve } from '../host/reserve.js';
import { moveToTrash } from '../host/staging.js';
import type { Driver, MachineSpec } from './driver.js';
import { Standbys } from './pools/standbys.js';
import { type OverlayRecord, Records } from './records.js';

/** Gives an overlay a new machine and moves its old ones to the trash. Call with the overlay's lock held. */
export async function replaceMachine(
  paths: Paths,
  old: OverlayRecord,
  driver: Driver,
  spec: MachineSpec,
  call: CallOptions,
): Promise<void> {
  const records = new Records(paths);
  await spendReserve(paths, { sparingly: true });
  await records.write({ ...old, phase: 'resetting' });
  const standby = await new Standbys(paths).take(driver, spec, records.folder(old.id));
  if (!standby) return startAnew(paths, old, driver, spec, call);

  await records.write({ ...old, machine: standby, phase: 'ready' });
  for (const folder of await records.machineFolders(old.id)) {
    if ([standby, old.spare].includes(basename(folder))) continue;
    // Nobody waits for this: if it fails or this process ends first, the service frees the machine in a moment.
    driver.halt(await moveToTrash(paths, folder)).catch(() => {});
  }
}

async function startAnew(
  paths: Paths,
  old: OverlayRecord,
  driver: Driver,
  spec: MachineSpec,
  call: CallOptions,
): Promise<void> {
  const records = new Records(paths);
  const record: OverlayRecord = { ...old, machine: old.spare ?? randomId(), spare: undefined, phase: 'resetting' };
  const folder = records.machineFolder(record);
  const discarded = (await records.machineFolders(old.id)).filter((other) => other !== folder);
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
    await records.write({ ...record, phase: 'ready', spare: hasSpare ? spare : undefined });
    if (hasSpare === false) discarded.push(spareFolder);
  } catch (error) {
    discarded.push(folder, spareFolder);
    throw error;
  } finally {
    await Promise.all([halting, staging]);
    for (const other of discarded) await moveToTrash(paths, other);
  }
}
