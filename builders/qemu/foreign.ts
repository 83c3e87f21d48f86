import { GiltError } from '../../host/errors.js';
import { isAddress } from '../../overlays/readiness.js';
import { guestScript } from '../../overlays/transport.js';
import { windowsScript } from '../../overlays/windows/system.js';
import type { Recipe } from '../../recipes/recipe.js';
import { DEFAULT_DISPLAY, DEFAULT_PATH, DEFAULT_SERVER, type Settings } from '../../registry/settings.js';
import type { Base, Builder } from '../build.js';
import { asStep, type Operation, runScript } from '../operations.js';
import type { Dialect } from '../plan.js';
import { runSteps } from '../step-runner.js';
import { commitVm, mergeSteps } from './chain.js';
import { type Routines, VmWorkbench } from './workbench.js';

const FLUSH_TIMEOUT_MS = 600_000;

const ROUTINES: Routines = {
  forSteps: (settings) => settings,
  // A frozen guest's server could not be asked to thaw it, so a copy is as after a power cut that follows a flush.
  async holdDisks({ machine }, work) {
    const { control, is_windows } = machine.settings as Settings;
    const flush = machine.system.script(is_windows ? 'Write-VolumeCache C' : 'sync');
    if (control !== 'none') await machine.mustRun('Writing to the disk', flush, { timeoutMs: FLUSH_TIMEOUT_MS });
    await work();
  },
  shutDown({ machine }, deadline) {
    const argv = (machine.settings as Settings).is_windows ? ['shutdown.exe', '/s', '/t', '0'] : ['poweroff'];
    return machine
      .exec(argv, { ...deadline, user: 'root', env: rootEnv(machine.settings as Settings) })
      .catch(() => {});
  },
};

/** The base as a recipe with a foreign `control` sees it. Nothing when the build is to use gilt's own agent. */
export function asForeign({ control, steps, ready, warm, test }: Recipe, base: Base): Base | undefined {
  const inherited = base.settings;
  // A bare disk is adopted unless its recipe says otherwise.
  const type = control?.type ?? (inherited.server ? inherited.control : 'gilt');
  if (type === 'gilt') return undefined;
  const isCommand = ready !== undefined && !isAddress(ready);
  const problem = [
    base.medium !== 'disks' && 'is for a disk, which this base is not',
    type === 'none' &&
      [...steps, ...warm, ...test].length > 0 &&
      'runs nothing in the guest, so the recipe cannot have steps, "warm" or "test"',
    type === 'none' && isCommand && 'needs a port as "ready", such as 8080, or a port and a path, such as 8080/status',
    steps.some(({ kind }) => kind === 'service') && "adds none of gilt's files, so it cannot have a service step",
    steps.some(({ secrets }) => secrets) && 'sends input as files on the disk, so its steps cannot have secrets',
  ].find(Boolean);
  if (problem) throw new GiltError('bad-recipe', `"control: ${type}" ${problem}`);
  const { port, password } = { ...DEFAULT_SERVER, ...inherited.server, ...control };
  const settings: Settings = {
    ...inherited,
    // Commands get the server's own PATH.
    env: Object.fromEntries(Object.entries(inherited.env).filter(([, value]) => value !== DEFAULT_PATH)),
    display: inherited.display ?? DEFAULT_DISPLAY,
    control: type,
    server: type === 'none' ? undefined : { port, password },
  };
  return { ...base, settings, isForeign: false };
}

/** For a disk that keeps to its own server, or to none. With no steps, the golden is that very disk. */
export function foreignBuilder({ installPackages }: Dialect, is_windows: boolean): Builder {
  return {
    dialect: {
      installPackages,
      complete: (settings) => ({ ...settings, is_windows: is_windows || undefined }),
      runtimeFiles: async () => [],
    },

    async build(plan, build) {
      const { base, settings } = plan;
      const made = { medium: 'disks', extras: base.extras, isExact: false } as const;
      const { disk } = settings.resources;
      const script = is_windows ? windowsScript('grow-disk.ps1') : guestScript('grow-disk.sh');
      const grows = disk > base.settings.resources.disk && settings.control !== 'none';
      const grow = { ...runScript('Grow the disk', script), env: rootEnv(settings) };
      const operations: Operation[] = [...(grows ? [grow] : []), ...plan.operations];
      if (operations.length === 0) return { ...made, files: base.files };
      await using bench = new VmWorkbench(build, plan, ROUTINES);
      const stack = await runSteps(
        bench,
        base.files,
        [...operations, { ...asStep('Shut down'), kind: 'reboot' }],
        build,
      );
      return { ...made, files: await mergeSteps(base.files, stack, disk, build) };
    },

    commit: (overlay, workspace) => commitVm(overlay, ROUTINES, workspace),

    async open({ folder, ...golden }, workspace) {
      const spec = { ...golden, emulate: workspace.emulate, network: 'none' } as const;
      return (await (await workspace.drivers.qemu()).startForBuild(folder, spec, workspace)).machine;
    },
  };
}

function rootEnv({ is_windows }: Settings): Record<string, string> {
  return is_windows ? {} : { PATH: DEFAULT_PATH };
}
