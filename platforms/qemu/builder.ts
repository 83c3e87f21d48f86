import type { Build } from '../../builders/build.js';
import type { Builder } from '../../builders/builder.js';
import { flushSettings, holdStill } from '../../builders/hold-still.js';
import { type Operation, ROOT_SETTINGS, runScript, STEP_TIMEOUT_MS } from '../../builders/operations.js';
import { useMirror } from '../../builders/packages/use-mirror.js';
import type { Plan } from '../../builders/plan.js';
import { runSteps } from '../../builders/step-runner.js';
import { GiltError } from '../../host/errors.js';
import { HOST_ARCHITECTURE } from '../../host/host.js';
import { requireProgram } from '../../host/programs.js';
import { guestScript, shell } from '../../machine/transport.js';
import type { HashedFile } from '../../registry/digest.js';
import { DEFAULT_PATH, DEFAULT_SETTINGS } from '../../registry/settings.js';
import { containerBuilder } from '../container/builder.js';
import { LINUX_DIALECT } from '../container/linux-dialect.js';
import { adoptDisk } from './adopt.js';
import { bootableLayers, DISPLAY_SERVER } from './bootable.js';
import { commitVm, mergeSteps } from './chain.js';
import { checkDisplay } from './command-line.js';
import { QemuDriver } from './driver.js';
import { openVm, type Routines, VmExecutor } from './executor.js';
import { foreignBuilder } from './foreign/builder.js';
import { importDisk } from './import-disk.js';
import { packDisk, startTools } from './pack.js';

const ROUTINES: Routines = {
  driver: QemuDriver,
  forSteps: (settings) => ({
    ...settings,
    ...ROOT_SETTINGS,
    display: undefined,
    resources: { ...settings.resources, processes: undefined },
  }),
  afterBoot: useMirror,
  beforeCapture: (machine, { epoch, signal }) =>
    machine.mustRun('Clearing up', shell(guestScript('before-capture.sh'), `${epoch}`), {
      timeoutMs: STEP_TIMEOUT_MS,
      signal,
    }),
  holdDisks: ({ machine }, work) => holdStill(machine, 'disks', work),
  holdForCommit: ({ machine }, work) => holdStill(machine, 'disks', work, 'without-identity'),
  beforeCommit: flushSettings,
  // The guest may be gone before it can answer.
  shutDown: ({ machine }, deadline) => machine.exec(['systemctl', 'poweroff'], deadline).catch(() => {}),
};

export const qemuBuilder: Builder = {
  dialect: LINUX_DIALECT,

  foreign: foreignBuilder({
    driver: QemuDriver,
    installPackages: LINUX_DIALECT.installPackages,
    complete: (settings) => settings,
    flushScript: 'sync',
    growScript: () => guestScript('grow-disk.sh'),
    powerOff: ['poweroff'],
    rootEnv: { PATH: DEFAULT_PATH },
  }),

  makeBase: (recipe, build, inputs) =>
    'disk' in recipe.from
      ? importDisk(recipe.from, DEFAULT_SETTINGS, build)
      : containerBuilder.makeBase(recipe, build, inputs),
  check(_from, _medium, { env }) {
    if (HOST_ARCHITECTURE !== 'amd64')
      throw new GiltError('unsupported', 'linux-qemu images are built on amd64 hosts only');
    for (const program of ['qemu-system-x86_64', 'qemu-img'] as const) requireProgram(program, env);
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
    const layers = await bootableLayers(plan, before, build);
    const packed = [await packDisk(layers, await tools.layers, settings.resources.disk, build)];
    const isExact = after.length === 0;
    return { medium: 'disks', files: isExact ? packed : await extendDisk(plan, packed, after, build), isExact };
  },

  commit: (overlay, workspace) => commitVm(overlay, ROUTINES, workspace),

  open: (golden, workspace) => openVm(golden, ROUTINES, workspace),
};

/** Runs the operations inside the VM, and makes one thin layer of them. */
async function extendDisk(
  plan: Plan,
  files: HashedFile[],
  operations: Operation[],
  build: Build,
): Promise<HashedFile[]> {
  const { base, settings } = plan;
  await using executor = new VmExecutor(build, plan, ROUTINES);
  const start = base.isForeign ? [...files, await adoptDisk(executor, files, settings, build)] : files;
  return await mergeSteps(files, await runSteps(executor, start, operations, build), settings.resources.disk, build);
}
