import { spawn } from 'node:child_process';
import { constants, copyFile, mkdir, readFile, rename, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { GiltError } from '../../host/errors.js';
import { ifExists } from '../../host/files.js';
import type { Host } from '../../host/host.js';
import { poll } from '../../host/waiting.js';
import type { MachineSpec } from '../../machine/driver.js';
import { openSnapshot, type SnapshotRef } from '../../machine/warm-states.js';
import { type Hardware, type Launch, LOG_NAME } from './command-line.js';
import { flattenOver } from './disks.js';
import { copyFirmwareState } from './firmware.js';
import { type VmAgent, type VmGuest, WAKE_TIMEOUT_MS } from './guests.js';
import { hardwareKey } from './hardware.js';
import { copyMemory, saveDevices } from './migration.js';
import type { Qmp } from './qmp.js';
import { Vm } from './vm.js';
import { WARM_FILE_NAMES, WARM_FILES } from './warm-files.js';

const HARDWARE_FILE = 'hardware';

/** Lets the guest go on if its input ends with nothing in it, as when gilt is killed while the guest is stopped. */
const GUARD = `
  const commands = ['qmp_capabilities', 'migrate_cancel', 'cont'].map((execute) => JSON.stringify({ execute }));
  if (require('fs').readFileSync(0).length === 0) {
    const socket = require('net').connect(process.argv[1]).resume();
    for (const [index, line] of [...commands, commands[2]].entries()) setTimeout(() => socket.write(line), index * 500);
    setTimeout(() => socket.destroy(), 3000);
  }`;

/**
 * Makes a warm state in `folder` of what `source` is doing now. Its memory is private to its QEMU, so it is sent to a
 * second one, whose memory is a file. The caller must destroy that machine, whatever comes of this.
 */
export async function saveRunning(
  host: Host,
  source: { vm: Vm; agent: VmAgent; folder: string },
  { spec, hardware, guest }: { spec: MachineSpec; hardware: Hardware; guest: VmGuest },
  folder: string,
  signal: AbortSignal | undefined,
): Promise<void> {
  const task = join(folder, 'task.qcow2');
  const { warmDisk } = source.vm;
  const disks = [...spec.files.map(({ path }) => path), ...(warmDisk ? [warmDisk] : []), task];
  const ram = { file: join(folder, WARM_FILES.ram), shared: true, isIncoming: true };
  await mkdir(folder);
  const copy = await whileStopped(source, async (from) => {
    await copyFile(join(source.folder, WARM_FILES.disk), task, constants.COPYFILE_FICLONE);
    await ifExists(copyFile(join(source.folder, LOG_NAME), join(folder, LOG_NAME)));
    await copyFirmwareState(folder, (name) => join(source.folder, name));
    signal?.throwIfAborted();
    const vm = await launchCutOff(host, folder, { hardware, allow: spec.allow, disks, ram });
    await copyMemory(from, vm, signal);
    return vm;
  });
  // It has run by now, which proves it sound. KVM would also save a wrong clock for a machine that never ran.
  const agent = guest.agent(copy);
  await agent.wake({ timeoutMs: WAKE_TIMEOUT_MS, signal });
  await agent.hangUp();
  using qmp = await copy.qmp();
  await saveDevices(copy, qmp, join(folder, WARM_FILES.devices));
  await copy.destroy();

  // One layer, so that a snapshot needs neither its overlay's warm state nor an earlier snapshot.
  const size = spec.settings.resources.disk;
  await rename(
    await flattenOver(disks, spec.files, size, { host, folder: join(folder, '..'), signal }),
    join(folder, WARM_FILES.disk),
  );
  await rm(task);
  await writeFile(join(folder, HARDWARE_FILE), hardwareKey(hardware));
}

/** The machine that a snapshot was saved with, which must be what this host has. */
export async function hardwareOfSnapshot(
  { paths }: Host,
  snapshot: SnapshotRef,
  hardware: Hardware,
): Promise<Hardware> {
  const { folder } = await openSnapshot(paths, snapshot, WARM_FILE_NAMES);
  const saved = await ifExists(readFile(join(folder, HARDWARE_FILE), 'utf8'));
  if (saved === hardwareKey(hardware)) return hardware;
  // To a saved state, QEMU's user network is the same device with a filter, without one, and cut off.
  const withSlirp = (['filtered-slirp', 'slirp', 'offline'] as const).map((uplink) =>
    hardwareKey({ ...hardware, uplink }),
  );
  if (!['none', 'offline'].includes(hardware.uplink) && withSlirp.includes(saved ?? ''))
    return { ...hardware, uplink: 'filtered-slirp' };
  const message = `The snapshot "${snapshot.name}" was taken with another QEMU, processor or kind of network`;
  throw new GiltError('mismatch', message, {
    hint: 'gilt has left it as it is. It forks again where those are as they were.',
  });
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

async function whileStopped<T>({ vm, agent }: { vm: Vm; agent: VmAgent }, work: (qmp: Qmp) => Promise<T>): Promise<T> {
  using qmp = await vm.qmp();
  const guard = spawn(process.execPath, ['-e', GUARD, vm.socketPath('qmp')], {
    detached: true,
    stdio: ['pipe', 'ignore', 'ignore'],
  });
  guard.stdin.on('error', () => {});
  try {
    await qmp.execute('stop');
    return await work(qmp);
  } finally {
    try {
      // QEMU tells of a migration's end a moment before it takes this command.
      const isSettled = async (): Promise<boolean> =>
        ((await qmp.execute('query-status')) as { status: string }).status !== 'finish-migrate';
      await poll({ what: 'QEMU to end its migration', timeoutMs: WAKE_TIMEOUT_MS }, isSettled);
      await qmp.execute('cont');
      guard.stdin.write('\n');
    } finally {
      guard.stdin.end();
    }
    await agent.wake({ timeoutMs: WAKE_TIMEOUT_MS });
  }
}
