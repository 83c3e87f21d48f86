import { textFile } from '../../overlays/files/host-files.js';
import { GILT_FOLDER } from '../../overlays/windows/channel.js';
import { foldCase, windowsScript } from '../../overlays/windows/system.js';
import { packagesFor } from '../../recipes/recipe.js';
import { DEFAULT_DISPLAY, DEFAULT_PATH, WINDOWS_CONTROL } from '../../registry/settings.js';
import type { Builder } from '../build.js';
import { asStep, type Operation, runScript } from '../operations.js';
import type { Dialect } from '../plan.js';
import { commitVm, mergeSteps } from '../qemu/chain.js';
import { type Routines, VmWorkbench } from '../qemu/workbench.js';
import { runSteps } from '../step-runner.js';
import { adoptWindows, installWindows } from './install.js';
import { residentFiles } from './medium.js';

const ROUTINES: Routines = {
  forSteps: (settings) => settings,
  holdDisks: ({ vm }, work) => vm.qemuAgent.whileFrozen(work),
  shutDown: ({ vm }, deadline) => vm.qemuAgent.tell('guest-shutdown', deadline),
};

export const WINDOWS_DIALECT: Dialect = {
  installPackages(step, env) {
    // A package's name has no quote in it.
    const lists = (['winget', 'choco'] as const).map(
      (manager) => `$${manager} = @(${packagesFor(step, manager).map((name) => `'${name}'`)})\n`,
    );
    return { ...runScript(step.name, lists.join('') + windowsScript('packages.ps1')), env };
  },

  // Without the mark, Windows PowerShell reads a script in the system's code page.
  serviceFiles: (name, command) => [textFile(`${GILT_FOLDER}/services/${name}.ps1`, `\ufeff${command}\n`)],

  runtimeFiles: async ({ env }) => [
    ...(await residentFiles(GILT_FOLDER)),
    textFile(`${GILT_FOLDER}/env.json`, JSON.stringify(foldCase(env))),
  ],

  complete: ({ env, display = DEFAULT_DISPLAY, ready = 'Get-Process explorer | Out-Null', ...settings }) => ({
    ...settings,
    // An imported disk is given Linux's.
    env: Object.fromEntries(Object.entries(env).filter(([, value]) => value !== DEFAULT_PATH)),
    display,
    ready,
    control: WINDOWS_CONTROL,
    server: undefined,
  }),
};

export const windowsBuilder: Builder = {
  dialect: WINDOWS_DIALECT,
  install: installWindows,
  commit: (overlay, workspace) => commitVm(overlay, ROUTINES, workspace),

  async build(plan, build) {
    const base = plan.base.isForeign ? await adoptWindows(plan, build) : plan.base;
    const settings = { ...plan.settings, licence_expires_at: base.settings.licence_expires_at };
    const { disk } = settings.resources;
    const grow = { ...runScript('Grow the disk', windowsScript('grow-disk.ps1')), env: {} };
    const operations: Operation[] = [
      ...(disk > plan.base.settings.resources.disk ? [grow] : []),
      ...plan.operations,
      plan.runtime,
      { ...asStep('Shut down'), kind: 'reboot' },
    ];
    await using bench = new VmWorkbench(build, { ...plan, base }, ROUTINES);
    const stack = await runSteps(bench, base.files, operations, build);
    const files = await mergeSteps(plan.base.files, stack, disk, build);
    return { medium: 'disks', files, extras: base.extras, settings, isExact: false };
  },
};
