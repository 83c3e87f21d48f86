import { readdirSync, statSync } from 'node:fs';
import { homedir } from 'node:os';
import { basename, dirname, isAbsolute, join } from 'node:path';
import { hasCode, messageOf } from '../host/errors.js';
import { closestTo } from './suggestions.js';

export type PathKind = 'file' | 'folder' | 'missing' | { problem: string };

/** Where a path written in `folder` points. It stays relative if both are, which keeps messages short. */
export function pathFrom(folder: string, written: string): string {
  if (written === '~' || written.startsWith('~/')) return join(homedir(), written.slice(1));
  return isAbsolute(written) ? written : join(folder, written);
}

/** Follows symlinks. A pipe or device is a problem because reading one may never end. */
export function inspectPath(path: string): PathKind {
  try {
    const stats = statSync(path);
    if (stats.isFile()) return 'file';
    return stats.isDirectory() ? 'folder' : { problem: 'is neither a regular file nor a folder' };
  } catch (error) {
    if (hasCode(error, 'ENOENT', 'ENOTDIR')) return 'missing';
    return { problem: `cannot be read (${messageOf(error)})` };
  }
}

/** The missing path `written`, respelt as the most similar entry of the folder that it points into. */
export function similarPath(folder: string, written: string): string | undefined {
  const name = basename(written);
  try {
    const entries = readdirSync(dirname(pathFrom(folder, written))).filter((entry) => entry !== name);
    const meant = closestTo(name, entries);
    return meant && written.slice(0, written.lastIndexOf(name)) + meant;
  } catch {
    return undefined;
  }
}
