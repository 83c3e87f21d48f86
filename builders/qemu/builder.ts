import { GiltError } from '../../host/errors.js';
import { HOST_ARCHITECTURE } from '../../host/host.js';
import { requireProgram } from '../../host/programs.js';
import { guestScript } from '../../overlays/transport.js';
import type { HashedFile } from '../../registry/digest.js';
import type { Golden } from '../../registry/golden.js';
import type { Build, Builder } from '../build.js';
import { buildLayers, containerBuilder } from '../container/builder.js';
import { ContainerWorkbench } from '../container/workbench.js';
import { addFiles, guestFolder, inputsOf, installPackages, type Operation, runScript } from '../operations.js';
import type { Plan } from '../plan.js';
import { runSteps } from '../step-runner.js';
import { packDisk } from './pack.js';
import { VmWorkbench } from './workbench.js';

const SYSTEM_PACKAGES = [
  ...['linux-image-amd64', 'initramfs-tools', 'zstd', 'systemd-sysv', 'udev', 'dbus', 'e2fsprogs', 'fdisk'],
  ...['systemd-resolved', 'iproute2'],
  // gilt has its own agent. This one starts only where a hypervisor such as KubeVirt offers it a port.
  'qemu-guest-agent',
];
const DISPLAY_PACKAGES = ['xserver-xorg-core', 'xserver-xorg-input-evdev', 'xkb-data'];

export const qemuBuilder: Builder = {
  check({ base, settings }, { env }) {
    if (settings.display?.depth === 16)
      throw new GiltError('unsupported', "A VM's graphics card has no 16-bit mode; use depth 24");
    if (HOST_ARCHITECTURE !== 'amd64')
      throw new GiltError('unsupported', 'linux-qemu images are built on amd64 hosts only');
    for (const program of ['qemu-system-x86_64', 'qemu-img'] as const) requireProgram(program, env);
    if ('debian' in base || base.golden.medium === 'layers') requireProgram('mmdebstrap', env);
  },

  async fingerprint() {
    return [await containerBuilder.fingerprint(), (await sealing(true)).map(inputsOf), guestScript('pack-disk.sh')];
  },

  async build(plan, build) {
    const { base } = plan;
    const isOnDisk = 'golden' in base && base.golden.medium === 'disks';
    return { medium: 'disks', files: isOnDisk ? await extendDisk(plan, base, build) : [await buildDisk(plan, build)] };
  },
};

/** The steps run in a container, at native speed and with the cache that linux-docker uses. */
async function buildDisk(plan: Plan, build: Build): Promise<HashedFile> {
  const operations = [...(await sealing(plan.settings.display !== undefined)), plan.runtime];
  const layers = await runSteps(new ContainerWorkbench(build), await buildLayers(plan, build), operations, build);
  return packDisk(layers, plan.settings.resources.disk, build);
}

async function extendDisk(
  plan: Plan,
  base: { golden: Golden; files: HashedFile[] },
  build: Build,
): Promise<HashedFile[]> {
  const grows = plan.settings.resources.disk > base.golden.settings.resources.disk;
  const operations = [
    ...(grows ? [runScript('Grow the disk', guestScript('grow-disk.sh'))] : []),
    ...(plan.addsDisplay ? [installPackages('Install the display server', DISPLAY_PACKAGES)] : []),
    ...plan.operations,
    plan.runtime,
  ];
  await using bench = new VmWorkbench(build, plan.settings);
  return [...base.files, await bench.merge(base.files, await runSteps(bench, base.files, operations, build))];
}

/** What a file system needs to boot. */
async function sealing(hasDisplay: boolean): Promise<Operation[]> {
  return [
    await addFiles('Add the guest agent and boot settings', await guestFolder('vm')),
    installPackages('Install the kernel and init system', [
      ...SYSTEM_PACKAGES,
      ...(hasDisplay ? DISPLAY_PACKAGES : []),
    ]),
    runScript('Configure the init system', guestScript('seal-vm.sh')),
  ];
}
