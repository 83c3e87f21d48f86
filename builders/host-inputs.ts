import { readFile } from 'node:fs/promises';
import { basename, dirname, join, resolve } from 'node:path';
import { ifExists } from '../host/files.js';
import { type GuestFile, listHostFiles } from '../machine/files/host-files.js';
import type { Recipe } from '../recipes/recipe.js';
import { portable, withDigests } from './operations.js';

/** The host's files that a recipe uses, hashed. */
export interface HostInputs {
  /** For each step, what it copies, at the paths that it gets in the guest. */
  copied: GuestFile[][];
  /** A Dockerfile's context. */
  context: GuestFile[];
}

/** `lockFile` is left out of any folder that holds it: a build that writes it would change its own input. */
export async function readHostInputs(
  { from, steps }: Pick<Recipe, 'steps'> & Partial<Recipe>,
  lockFile?: string,
): Promise<HostInputs> {
  const isWanted = (file: GuestFile): boolean =>
    !(lockFile && file.type === 'file' && 'hostPath' in file.source && file.source.hostPath === resolve(lockFile));
  const hashed = (files: GuestFile[]): Promise<GuestFile[]> => withDigests(portable(files.filter(isWanted)));
  const copied: GuestFile[][] = [];
  for (const step of steps)
    copied.push(step.kind === 'copy' ? await hashed(await listHostFiles(step.from, step.to)) : []);
  return { copied, context: from && 'dockerfile' in from ? await hashed(await listContext(from.dockerfile)) : [] };
}

async function listContext(dockerfile: string): Promise<GuestFile[]> {
  // Its types describe an ES module, but it is a CommonJS one whose export is the function.
  const module = (await import('@balena/dockerignore')).default;
  const createFilter = module as unknown as typeof module.default;
  const folder = dirname(dockerfile);
  const patterns = new TextDecoder().decode(await ifExists(readFile(join(folder, '.dockerignore'))));
  const filter = createFilter({ ignorecase: false }).add(patterns);
  return (await listHostFiles(folder, '/'))
    .filter(({ path }) => path !== '/' && path !== `/${basename(dockerfile)}` && !filter.ignores(path.slice(1)))
    .concat(await listHostFiles(dockerfile, `/${basename(dockerfile)}`));
}
