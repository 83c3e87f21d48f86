import { GiltError } from '../host/errors.js';
import { formatSize, GiB } from '../host/units.js';
import { type GuestFile, textFile } from '../overlays/files/host-files.js';
import type { Recipe, Step } from '../recipes/recipe.js';
import type { HashedFile } from '../registry/digest.js';
import type { Golden } from '../registry/golden.js';
import type { Display, Settings } from '../registry/settings.js';
import {
  addFiles,
  DEFAULT_PATH,
  guestFolder,
  installPackages,
  type Operation,
  portableFiles,
  runScript,
} from './operations.js';

export type Base = { debian: string; mirror: string | undefined } | { golden: Golden; files: HashedFile[] };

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

const DEFAULTS: Settings = {
  user: 'root',
  env: { PATH: DEFAULT_PATH },
  services: [],
  ports: [],
  resources: { memory: 2 * GiB, cpus: 2, disk: 16 * GiB },
  warm: [],
};
const DEFAULT_DISPLAY: Display = { width: 1024, height: 768, depth: 24 };
const DISPLAY_SERVICE = 'gilt-display';
/** The socket is there a moment before the server takes clients, and they wait for it. */
const DISPLAY_READY = 'test -S /tmp/.X11-unix/X0';

export async function planBuild(recipe: Recipe, base: Base): Promise<Plan> {
  const inherited = 'golden' in base ? base.golden.settings : DEFAULTS;
  const display = (recipe.display ?? inherited.display) && {
    ...DEFAULT_DISPLAY,
    ...inherited.display,
    ...recipe.display,
  };
  const env = { ...inherited.env };
  const services = new Set(inherited.services);
  const operations: Operation[] = [];
  for (const step of recipe.steps) {
    if (step.kind === 'service') services.add(step.service);
    if (step.kind === 'env') Object.assign(env, step.variables);
    else {
      const operation = await toOperation(step, { ...env });
      operations.push({ ...operation, timeoutMs: step.timeoutMs ?? operation.timeoutMs });
    }
  }
  if (display) services.add(DISPLAY_SERVICE);

  const settings: Settings = {
    user: recipe.user ?? inherited.user,
    env: { ...(display && { DISPLAY: ':0' }), ...env },
    services: [...services].sort(),
    ports: [...new Set([...inherited.ports, ...recipe.ports])],
    resources: { ...inherited.resources, ...recipe.resources },
    display,
    ready: recipe.ready ?? inherited.ready ?? (display && DISPLAY_READY),
    warm: [...inherited.warm, ...recipe.warm],
  };
  if ('golden' in base && base.golden.medium === 'disks' && settings.resources.disk < inherited.resources.disk) {
    throw new GiltError('bad-recipe', `The disk cannot shrink from the base's ${formatSize(inherited.resources.disk)}`);
  }
  const runtime = await addFiles("Add gilt's files and the settings", await runtimeFiles(settings));
  return { base, addsDisplay: display !== undefined && !inherited.display, operations, runtime, settings };
}

async function toOperation(step: Exclude<Step, { kind: 'env' }>, env: Record<string, string>): Promise<Operation> {
  const { name, user = 'root' } = step;
  switch (step.kind) {
    case 'packages':
      // The recipe's PATH may lack the folders that dpkg needs.
      return { ...installPackages(name, step.packages), env: { ...env, PATH: DEFAULT_PATH } };
    case 'run':
      return { ...runScript(name, step.script), env, user };
    case 'write':
      return { ...(await addFiles(name, [textFile(step.path, step.content, step.mode)])), user };
    case 'copy':
      return { ...(await addFiles(name, await portableFiles(step.from, step.to, step.mode))), user };
    case 'service':
      return addFiles(name, serviceFiles(step.service, step.command, user));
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
