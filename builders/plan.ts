import { GiltError } from '../host/errors.js';
import { formatSize } from '../host/units.js';
import { type GuestFile, textFile } from '../overlays/files/host-files.js';
import type { Recipe, Step } from '../recipes/recipe.js';
import {
  DEFAULT_DISPLAY,
  DEFAULT_HARDWARE,
  DEFAULT_PATH,
  DEFAULT_SETTINGS,
  type Settings,
} from '../registry/settings.js';
import type { Base } from './build.js';
import type { HostInputs } from './host-inputs.js';
import { addFiles, asStep, guestFolder, installPackages, type Operation, portable, runScript } from './operations.js';

/** A recipe as builders see it. */
export interface Plan {
  base: Base;
  /** Whether this recipe is the first in its line to have a display. */
  addsDisplay: boolean;
  operations: Operation[];
  /** gilt's own files and the recipe's settings. They go in last, so that changing them rebuilds nothing else. */
  runtime: Operation;
  settings: Settings;
}

const DISPLAY_SERVICE = 'gilt-display';
/** The socket is there a moment before the server takes clients, and they wait for it. */
const DISPLAY_READY = 'test -S /tmp/.X11-unix/X0';

export async function planBuild(recipe: Recipe, base: Base, { copied }: HostInputs): Promise<Plan> {
  const inherited = base.settings;
  const display = (recipe.display ?? inherited.display) && {
    ...DEFAULT_DISPLAY,
    ...inherited.display,
    ...recipe.display,
  };
  const env = { ...inherited.env };
  const services = new Set(inherited.services);
  const operations: Operation[] = [];
  for (const [index, step] of recipe.steps.entries()) {
    if (step.kind === 'service') services.add(step.service);
    if (step.kind === 'env') Object.assign(env, step.variables);
    else {
      const operation = toOperation(step, { ...env }, copied[index] ?? []);
      operations.push({ ...operation, timeoutMs: step.timeoutMs ?? operation.timeoutMs });
    }
  }
  if (display) services.add(DISPLAY_SERVICE);

  // A cloud image comes as small as it can be.
  const disk = Math.max(inherited.resources.disk, base.isForeign ? DEFAULT_SETTINGS.resources.disk : 0);
  const settings: Settings = {
    user: recipe.user ?? inherited.user,
    env: { ...(display && { DISPLAY: ':0' }), ...env },
    services: [...services].sort(),
    ports: [...new Set([...inherited.ports, ...recipe.ports])],
    resources: { ...inherited.resources, disk, ...recipe.resources },
    display,
    hardware: base.medium === 'disks' ? { ...DEFAULT_HARDWARE, ...inherited.hardware, ...recipe.hardware } : undefined,
    ready: recipe.ready ?? inherited.ready ?? (display && DISPLAY_READY),
    warm: [...inherited.warm, ...recipe.warm],
  };
  if (base.medium === 'disks' && settings.resources.disk < inherited.resources.disk) {
    throw new GiltError('bad-recipe', `The disk cannot shrink from the base's ${formatSize(inherited.resources.disk)}`);
  }
  const runtime = addFiles("Add gilt's files and the settings", await runtimeFiles(settings));
  return { base, addsDisplay: display !== undefined && !inherited.display, operations, runtime, settings };
}

function toOperation(
  step: Exclude<Step, { kind: 'env' }>,
  env: Record<string, string>,
  copied: GuestFile[],
): Operation {
  const { name, user = 'root', secrets = [] } = step;
  switch (step.kind) {
    case 'packages':
      // The recipe's PATH may lack the folders that dpkg needs.
      return { ...installPackages(name, step.packages, step.dnf), env: { ...env, PATH: DEFAULT_PATH } };
    case 'run':
      return { ...runScript(name, step.script), env, user, secrets };
    case 'write':
      return { ...addFiles(name, [textFile(step.path, step.content, step.mode)]), user };
    case 'copy':
      return { ...addFiles(name, portable(copied, step.mode)), user };
    case 'download':
      return {
        ...asStep(name),
        kind: 'download',
        url: step.url,
        sha256: step.sha256,
        path: step.to,
        mode: step.mode ?? 0o644,
        user,
      };
    case 'service':
      return addFiles(name, serviceFiles(step.service, step.command, user));
    case 'reboot':
      return { ...asStep(name), kind: 'reboot' };
  }
}

async function runtimeFiles({ env, display }: Settings): Promise<GuestFile[]> {
  const exports = Object.entries(env).map(([name, value]) => `export ${name}='${value.replaceAll("'", "'\\''")}'\n`);
  const files = [...(await guestFolder('runtime')), textFile('/etc/gilt/env', exports.sort().join(''))];
  if (!display) return files;
  return [
    ...files,
    textFile('/etc/gilt/display', `${display.width} ${display.height} ${display.depth}\n`),
    ...serviceFiles(DISPLAY_SERVICE, 'exec /usr/lib/gilt/display', 'root'),
  ];
}

function serviceFiles(name: string, command: string, user: string): GuestFile[] {
  const folder = `/etc/gilt/services/${name}`;
  return [textFile(`${folder}/command`, `${command}\n`), textFile(`${folder}/user`, `${user}\n`)];
}
