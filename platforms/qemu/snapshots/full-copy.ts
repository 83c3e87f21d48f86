import { constants, copyFile, rename, rm } from 'node:fs/promises';
import { join } from 'node:path';
import type { Host } from '../../../host/host.js';
import type { SavedSnapshot } from '../../../machine/driver.js';
import type { Launch } from '../command-line.js';
import { flattenOver } from '../disks.js';
import { WAKE_TIMEOUT_MS } from '../guests.js';
import { copyMemory, saveDevices } from '../migration.js';
import { Vm } from '../vm.js';
import { copySideFiles, sealWarmState, WARM_FILE_NAMES, WARM_FILES } from '../warm-files.js';
import { type Source, whileStopped } from './pause.js';
import type { Target } from './target.js';

/** Saves a snapshot that needs no parent. The guest's memory is sent to a second QEMU, whose memory is a file. */
export async function saveFullCopy(host: Host, source: Source, target: Target): Promise<SavedSnapshot> {
  const { folder, spec, hardware, guest, signal } = target;
  const task = join(folder, 'task.qcow2');
  const { warmDisk } = source.vm;
  const disks = [...spec.files.map(({ path }) => path), ...(warmDisk ? [warmDisk] : []), task];
  const ram = { file: join(folder, WARM_FILES.ram), shared: true, isIncoming: true };
  let pausedMs: number;
  try {
    pausedMs = await whileStopped(host, source, async () => {
      await copyFile(join(source.folder, WARM_FILES.disk), task, constants.COPYFILE_FICLONE);
      await copySideFiles(source.folder, folder);
      signal?.throwIfAborted();
      await copyMemory(
        source.qmp,
        await launchCutOff(host, folder, { hardware, allow: spec.allow, disks, ram }),
        signal,
      );
    });
    // It has run by now, which proves it sound. KVM would also save a wrong clock for a machine that never ran.
    const copy = (await Vm.find(host, folder)) as Vm;
    const agent = guest.agent(copy);
    await agent.wake({ timeoutMs: WAKE_TIMEOUT_MS, signal });
    await agent.hangUp();
    using qmp = await copy.qmp();
    await saveDevices(copy, qmp, join(folder, WARM_FILES.devices));
  } finally {
    await (await Vm.find(host, folder))?.destroy();
  }
  const size = spec.settings.resources.disk;
  const flat = await flattenOver(disks, spec.files, size, { host, folder: join(folder, '..'), signal });
  await rename(flat, join(folder, WARM_FILES.disk));
  await rm(task);
  await sealWarmState(host, folder, size);
  return { files: WARM_FILE_NAMES, pausedMs };
}

/** The copy runs for a moment, and what its programs send then would reach the outside twice. */
async function launchCutOff(host: Host, folder: string, launch: Launch): Promise<Vm> {
  const { hardware } = launch;
  // This keeps QEMU's own network, which is part of the saved state and which the host may need to reach the guest.
  if (hardware.uplink === 'filtered-slirp')
    return Vm.launch(host, folder, { ...launch, hardware: { ...hardware, uplink: 'offline' } });
  const vm = await Vm.launch(host, folder, launch);
  if (hardware.uplink !== 'passt') return vm;
  using qmp = await vm.qmp();
  await qmp.execute('object-add', { 'qom-type': 'filter-buffer', id: 'hold', netdev: 'uplink', interval: 2 ** 32 - 1 });
  return vm;
}
