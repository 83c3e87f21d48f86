import { join, posix } from 'node:path';
import { randomId } from '../../host/files.js';
import { foldersAbove } from '../../machine/files/host-files.js';
import type { HashedFile } from '../../registry/digest.js';
import type { Workspace } from '../build.js';
import type { StepCache } from '../step-cache.js';
import type { Entry } from './entries.js';
import { FileTree, whiteoutOf } from './file-tree.js';
import { writeLayer } from './write.js';

/** Docker stops at 125, and a mount's options must fit one page. */
export const MAX_LAYERS = 64;
/** These stay as they are, since other images are likely to share them. */
const SHARED_LAYERS = 16;

export async function treeOf(stack: HashedFile[], cache: StepCache): Promise<FileTree> {
  const tree = new FileTree();
  for (const layer of stack) tree.apply(await cache.entriesOf(layer));
  return tree;
}

/** The same file system in few enough layers to take one more. */
export async function makeRoom(stack: HashedFile[], workspace: Workspace): Promise<HashedFile[]> {
  if (stack.length < MAX_LAYERS) return stack;
  const { cache, folder, signal } = workspace;
  const lower = stack.slice(0, SHARED_LAYERS);
  const inputs = { format: 'merged-1', layers: stack.map(({ digest }) => digest) };
  const merged = await cache.step('Merge the upper layers', inputs, workspace, async () => {
    const entries = layerBetween(await treeOf(lower, cache), await treeOf(stack, cache));
    return writeLayer(entries, join(folder, randomId()), signal);
  });
  return [...lower, merged];
}

/** The layer that turns `lower` into `upper`, which was made by putting more layers on the same entries. */
export function layerBetween(lower: FileTree, upper: FileTree): Entry[] {
  const isFolder = (path: string): boolean => path === '.' || upper.get(path)?.type === 'directory';
  const changed = [...upper.entries()].filter((entry) => lower.get(entry.path) !== entry);
  const deleted = [...lower.entries()].filter(({ path }) => !upper.get(path) && isFolder(posix.dirname(path)));
  const parents = [...changed, ...deleted]
    .flatMap(({ path }) => foldersAbove(`/${path}`))
    .flatMap((path) => upper.get(path) ?? []);
  return [...new Set([...parents, ...changed]), ...deleted.map(({ path }) => whiteoutOf(path))];
}
