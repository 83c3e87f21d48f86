import { toText } from '../../host/tar.js';
import type { Differences, FileChange, PackageChange } from './differences.js';
import type { FileFacts, FileView } from './view.js';

/** What it takes to get from `before` to `after`. Times do not count. */
export async function compareViews(before: FileView, after: FileView): Promise<Differences> {
  const doubtful = [...after.files]
    .filter(([path, now]) => {
      const then = before.files.get(path);
      return now.type === 'f' && then?.type === 'f' && then.size === now.size && then.stamp !== now.stamp;
    })
    .map(([path]) => path);
  const [oldHashes, newHashes] = await Promise.all([before.hash(doubtful), after.hash(doubtful)]);
  const rewritten = new Set(doubtful.filter((path) => oldHashes.get(path) !== newHashes.get(path)));

  const files = keysOf(before.files, after.files).flatMap((bytes): FileChange[] => {
    const [path, then, now] = [`/${toText(bytes)}`, before.files.get(bytes), after.files.get(bytes)];
    if (!then || !now) return [{ path, change: now ? 'added' : 'removed' }];
    const what = changesOf(then, now, rewritten.has(bytes));
    return what.length > 0 ? [{ path, change: 'changed', what }] : [];
  });
  const packages = keysOf(before.packages, after.packages).flatMap((name): PackageChange[] => {
    const [from, to] = [before.packages.get(name), after.packages.get(name)];
    return from === to ? [] : [{ name, change: from && to ? 'changed' : to ? 'added' : 'removed', from, to }];
  });
  return { files, packages };
}

function changesOf(then: FileFacts, now: FileFacts, isRewritten: boolean): string[] {
  if (then.type !== now.type) return ['type'];
  const differs = {
    content: isRewritten || then.target !== now.target || (now.type === 'f' && then.size !== now.size),
    mode: then.mode !== now.mode,
    owner: then.owner !== now.owner,
  };
  return Object.entries(differs).flatMap(([aspect, isChanged]) => (isChanged ? [aspect] : []));
}

function keysOf(a: Map<string, unknown>, b: Map<string, unknown>): string[] {
  return [...new Set([...a.keys(), ...b.keys()])].sort();
}
