import { copyFile } from 'node:fs/promises';
import { join } from 'node:path';
import { GiltError } from '../../host/errors.js';
import { randomId } from '../../host/files.js';
import { HOST_ARCHITECTURE } from '../../host/host.js';
import { requireProgram } from '../../host/programs.js';
import { checkDisplay } from '../../overlays/qemu/command-line.js';
import { mergeLayers } from '../../overlays/qemu/disks.js';
import { TASK_DISK } from '../../overlays/qemu/driver.js';
import { guestScript } from '../../overlays/transport.js';
import type { HashedFile } from '../../registry/digest.js';
import type { Build, Builder, RunningOverlay, Workspace } from '../build.js';
import { buildLayers } from '../container/builder.js';
import { holdStill } from '../hold-still.js';
import { LINUX_DIALECT } from '../linux-dialect.js';
import { addFiles, guestFolder, installPackages, type Operation, ROOT_SETTINGS, runScript } from '../operations.js';
import type { Plan } from '../plan.js';
import { keyOfStack, runSteps } from '../step-runner.js';
import { adoptDisk } from './adopt.js';
import { packDisk, startTools } from './pack.js';
import { VmWorkbench } from './workbench.js';

const SYSTEM_PACKAGES = [
  ...['linux-image-amd64', 'initramfs-tools', 'zstd', 'systemd-sysv', 'udev', 'dbus', 'e2fsprogs', 'fdisk'],
  ...['systemd-resolved', 'iproute2'],
  // gilt has its own agent. This one starts only where a hypervisor such as KubeVirt offers it a port.
  'qemu-guest-agent',
];
const DISPLAY_SERVER = installPackages(
  'Install the display server',
  ['xserver-xorg-core', 'xserver-xorg-input-evdev', 'xkb-data'],
  ['xorg-x11-server-Xorg', 'xorg-x11-drv-libinput'],
);
/** Each file of a chain is opened at every wake, and asked at every read that the ones above it miss. */
export const MAX_DISKS = 8;

export const qemuBuilder: Builder = {
  dialect: LINUX_DIALECT,

  check(_from, medium, { env }) {
    if (HOST_ARCHITECTURE !== 'amd64')
      throw new GiltError('unsupported', 'linux-qemu images are built on amd64 hosts only');
    for (const program of ['qemu-system-x86_64', 'qemu-img'] as const) requireProgram(program, env);
    if (medium === 'layers') requireProgram('mmdebstrap', env);
  },

  async build(plan, build) {
    const { base, operations, settings } = plan;
    if (settings.display) checkDisplay(settings.display);
    if (base.medium === 'disks') {
      const grows = settings.resources.disk > base.settings.resources.disk;
      const first = [
        ...(grows ? [runScript('Grow the disk', guestScript('grow-disk.sh'))] : []),
        ...(plan.addsDisplay ? [DISPLAY_SERVER] : []),
      ];
      const files = await extendDisk(plan, base.files, [...first, ...operations, plan.runtime], build);
      return { medium: 'disks', files, isExact: false };
    }
    // The first reboot is the first boot of the packed disk.
    const reboot = operations.findIndex(({ kind }) => kind === 'reboot');
    const [before, after] = reboot < 0 ? [operations, []] : [operations.slice(0, reboot), operations.slice(reboot + 1)];
    await using tools = startTools(build);
    const layers = await buildLayers(plan, [...before, ...(await sealing(plan)), plan.runtime], build);
    const packed = [await packDisk(layers, await tools.layers, settings.resources.disk, build)];
    const isExact = after.length === 0;
    return { medium: 'disks', files: isExact ? packed : await extendDisk(plan, packed, after, build), isExact };
  },

  async commit(overlay, workspace) {
    const { files, settings } = overlay;
    const lower = sharedPart(files);
    const upper = await copyChanges(overlay, workspace);
    const chain = [...files.map(({ path }) => path), ...upper];
    return { files: [...lower, await mergeLayers(chain, lower, settings.resources.disk, workspace)] };
  },

  async open({ folder, files, settings }, workspace) {
    const spec = { files, settings: { ...settings, ...ROOT_SETTINGS, display: undefined }, emulate: workspace.emulate };
    return (await (await workspace.drivers.qemu()).startForBuild(folder, { ...spec, network: 'none' }, workspace))
      .machine;
  },
};

/** Runs the operations inside the VM, and makes one thin layer of them. */
async function extendDisk(
  { base, settings }: Plan,
  files: HashedFile[],
  operations: Operation[],
  build: Build,
): Promise<HashedFile[]> {
  await using bench = new VmWorkbench(build, settings);
  const start = base.isForeign ? [...files, await adoptDisk(bench, files, settings, build)] : files;
  const stack = await runSteps(bench, start, operations, build);
  const lower = sharedPart(files);
  const inputs = { format: bench.format, on: keyOfStack(stack), over: lower.length };
  const merged = await build.cache.step('Merge the steps into one layer', inputs, build, () =>
    mergeLayers(
      stack.map(({ path }) => path),
      lower,
      settings.resources.disk,
      build,
    ),
  );
  return [...lower, merged];
}

/** The files that a child keeps as they are. When the chain is full, all but the first go into the child's layer. */
function sharedPart(files: HashedFile[]): HashedFile[] {
  return files.length < MAX_DISKS ? files : files.slice(0, 1);
}

/** The layers between an overlay's golden and its guest: the warm state's, and a copy of the task's. */
async function copyChanges({ folder, settings }: RunningOverlay, workspace: Workspace): Promise<string[]> {
  const { vm, machine } = await (await workspace.drivers.qemu()).reach(folder, settings);
  const copy = join(workspace.folder, randomId());
  const takeCopy = (): Promise<void> => copyFile(join(folder, TASK_DISK), copy);
  if (!vm.isRunning) await takeCopy();
  else {
    await holdStill(machine, 'disks', async () => {
      using qmp = await vm.qmp();
      await qmp.flush();
      await takeCopy();
    });
  }
  return vm.warmDisk ? [vm.warmDisk, copy] : [copy];
}

/** What a file system needs to boot. */
async function sealing({ settings }: Plan): Promise<Operation[]> {
  const kernel = installPackages('Install the kernel and init system', [
    ...SYSTEM_PACKAGES,
    ...(settings.display ? DISPLAY_SERVER.apt : []),
  ]);
  return [
    addFiles('Add the guest agent and boot settings', await guestFolder('vm')),
    // The kernel's scripts would make the initrd twice. seal-vm.sh makes it once.
    { ...kernel, env: { ...kernel.env, INITRD: 'No' } },
    runScript('Configure the init system', guestScript('seal-vm.sh')),
  ];
}
