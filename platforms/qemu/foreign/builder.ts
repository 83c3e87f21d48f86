import type { Builder } from '../../../builders/builder.js';
import { flushSettings } from '../../../builders/hold-still.js';
import { runScript, SHUT_DOWN } from '../../../builders/operations.js';
import type { Dialect } from '../../../builders/plan.js';
import { runSteps } from '../../../builders/step-runner.js';
import { commitVm, mergeSteps } from '../chain.js';
import { openVm, type Routines, VmExecutor } from '../executor.js';

const FLUSH_TIMEOUT_MS = 600_000;

/** What building on a disk with a server of its own takes from its operating system. */
export interface ForeignSystem extends Pick<Dialect, 'installPackages' | 'complete'> {
  driver: Routines['driver'];
  flushScript: string;
  growScript(): string;
  powerOff: string[];
  rootEnv: Record<string, string>;
}

/** For a disk that keeps to its own server, or to none. With no steps, the golden is that very disk. */
export function foreignBuilder(system: ForeignSystem): Builder['foreign'] {
  const { installPackages, complete, rootEnv: env } = system;
  const routines: Routines = {
    driver: system.driver,
    // A frozen guest's server could not be asked to thaw it, so a copy is as after a power cut that follows a flush.
    async holdDisks({ machine }, work) {
      const flush = machine.system.script(system.flushScript);
      if (machine.settings.control !== 'none')
        await machine.mustRun('Writing to the disk', flush, { timeoutMs: FLUSH_TIMEOUT_MS });
      await work();
    },
    async beforeCommit(machine, signal) {
      if (machine.system.isLinux && machine.settings.control !== 'none') await flushSettings(machine, signal);
    },
    shutDown: ({ machine }, deadline) =>
      machine.exec(system.powerOff, { ...deadline, user: 'root', env }).catch(() => {}),
  };
  return {
    dialect: { installPackages, complete, runtimeFiles: async () => [] },

    async build(plan, build) {
      const { base, settings } = plan;
      const made = { medium: 'disks', extras: base.extras, isExact: false } as const;
      const { disk } = settings.resources;
      const grows = disk > base.settings.resources.disk && settings.control !== 'none';
      const operations = [
        ...(grows ? [{ ...runScript('Grow the disk', system.growScript()), env }] : []),
        ...plan.operations,
      ];
      if (operations.length === 0) return { ...made, files: base.files };
      await using executor = new VmExecutor(build, plan, routines);
      const stack = await runSteps(executor, base.files, [...operations, SHUT_DOWN], build);
      return { ...made, files: await mergeSteps(base.files, stack, disk, build) };
    },

    commit: (overlay, workspace) => commitVm(overlay, routines, workspace),
    open: (golden, workspace) => openVm(golden, routines, workspace),
  };
}
