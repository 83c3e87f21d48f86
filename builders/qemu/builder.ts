import { GiltError } from '../../host/errors.js';
import { HOST_ARCHITECTURE } from '../../host/host.js';
import { requireProgram } from '../../host/programs.js';
import { checkDisplay } from '../../overlays/qemu/command-line.js';
import { guestScript, shell } from '../../overlays/transport.js';
import type { HashedFile } from '../../registry/digest.js';
import type { Build, Builder } from '../build.js';
import { buildLayers } from '../container/builder.js';
import { holdStill } from '../hold-still.js';
import { LINUX_DIALECT } from '../linux-dialect.js';
import {
  addFiles,
  guestFolder,
  installPackages,
  type Operation,
  ROOT_SETTINGS,
  runScript,
  STEP_TIMEOUT_MS,
} from '../operations.js';
import { useMirror } from '../packages/mirrors.js';
import type { Plan } from '../plan.js';
import { runSteps } from '../step-runner.js';
import { adoptDisk } from './adopt.js';
import { commitVm, mergeSteps } from './chain.js';
import { packDisk, startTools } from './pack.js';
import { type Routines, VmWorkbench } from './workbench.js';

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

const ROUTINES: Routines = {
  forSteps: (settings) => ({ ...settings, ...ROOT_SETTINGS, display: undefined }),
  afterBoot: useMirror,
  beforeCapture: (machine, { epoch, signal }) =>
    machine.mustRun('Clearing up', shell(guestScript('before-capture.sh'), `${epoch}`), {
      timeoutMs: STEP_TIMEOUT_MS,
      signal,
    }),
  holdDisks: ({ machine }, work) => holdStill(machine, 'disks', work),
  // The guest may be gone before it can answer.
  shutDown: ({ machine }, deadline) => machine.exec(['systemctl', 'poweroff'], deadline).catch(() => {}),
};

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
      return { medium: 'disks', files, extras: base.extras, isExact: false };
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

  commit: (overlay, workspace) => commitVm(overlay, ROUTINES, workspace),

  async open({ folder, files, extras, settings }, workspace) {
    const spec = { files, extras, settings: ROUTINES.forSteps(settings), emulate: workspace.emulate };
    return (await (await workspace.drivers.qemu()).startForBuild(folder, { ...spec, network: 'none' }, workspace))
      .machine;
  },
};

/** Runs the operations inside the VM, and makes one thin layer of them. */
async function extendDisk(
  plan: Plan,
  files: HashedFile[],
  operations: Operation[],
  build: Build,
): Promise<HashedFile[]> {
  const { base, settings } = plan;
  await using bench = new VmWorkbench(build, plan, ROUTINES);
  const start = base.isForeign ? [...files, await adoptDisk(bench, files, settings, build)] : files;
  return await mergeSteps(files, await runSteps(bench, start, operations, build), settings.resources.disk, build);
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
