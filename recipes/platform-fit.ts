import { GiltError } from '../host/errors.js';
import { isLinux, type PlatformName } from '../registry/settings.js';
import { type From, type PackageManager, packagesFor, type Recipe, type Step } from './recipe.js';

/** The platforms that each kind of base can give, the usual one first. */
const PLATFORMS_OF: Record<string, PlatformName[]> = {
  debian: ['linux-docker', 'linux-qemu'],
  dockerfile: ['linux-docker', 'linux-qemu'],
  // The container's builder says why a disk will not do.
  disk: ['linux-qemu', 'windows-qemu', 'linux-docker'],
  iso: ['windows-qemu'],
  ipsw: ['macos-lume'],
  android: ['android-qemu'],
};

const MANAGERS: Partial<Record<PlatformName, PackageManager[]>> = {
  'windows-qemu': ['winget', 'choco'],
  'macos-lume': ['brew'],
  'android-qemu': ['apk'],
};

export function usualPlatform(from: From): PlatformName | undefined {
  return PLATFORMS_OF[kindOf(from)]?.[0];
}

/** Refuses what a recipe cannot mean on `platform`, before an install that may take an hour. */
export function checkFit({ from, steps }: Recipe, platform: PlatformName, base: PlatformName = platform): void {
  const kind = kindOf(from);
  const problems = [
    PLATFORMS_OF[kind]?.includes(platform) === false && `A ${platform} image cannot start from "${kind}"`,
    base !== platform &&
      !(isLinux(base) && isLinux(platform)) &&
      `A ${platform} image cannot start from a ${base} image`,
    ...steps.map((step) => {
      const problem = misfitOf(step, platform);
      return problem && `The step "${step.name}" does not suit ${platform}: ${problem}`;
    }),
  ].filter(Boolean);
  if (problems.length > 0) throw new GiltError('bad-recipe', problems.join('\n'));
}

function kindOf(from: From): string {
  return Object.keys(from).find((key) => key in PLATFORMS_OF) ?? 'image';
}

function misfitOf(step: Step, platform: PlatformName): string | undefined {
  const isWindows = platform === 'windows-qemu';
  const path = 'path' in step ? step.path : 'to' in step ? step.to : undefined;
  if (path?.startsWith('/') === isWindows)
    return isWindows ? 'a path starts with its drive, as in C:\\Users' : 'a path starts with a slash';
  if (step.secrets && !isLinux(platform)) return 'only Linux steps can have secrets';
  if (step.kind === 'service' && platform === 'android-qemu') return 'it has no services; start apps under "warm"';
  if (step.kind !== 'packages') return undefined;
  const managers = MANAGERS[platform];
  const names = managers?.flatMap((manager) => packagesFor(step, manager)) ?? [...step.packages, ...(step.dnf ?? [])];
  return names.length > 0 ? undefined : `it names nothing for ${managers?.join(' or ') ?? 'apt or dnf'}`;
}
