import { basename } from 'node:path';
import { unlessDamaged } from '../../host/documents.js';
import { entriesOf, type Sweep } from '../../host/sweep.js';
import type { Context } from '../../overlays/context.js';
import type { Provenance } from '../provenance.js';

/** Every cached file is named by a hash or a random id. Anything else there is the user's. */
const CACHED = /^[0-9a-f]{12,64}(\.|$)/;
/** A pull may be writing one of these now. */
const UNFINISHED = /\.json\.\d+$/;

/** Call with the caches taken. */
export async function pruneCaches(context: Context, sweep: Sweep, cutoff: number, budget: number): Promise<void> {
  const { paths } = sweep;
  const locked = await lockedDownloads(context);
  const lists = (['steps', 'downloads', 'blobs'] as const).map((name) => entriesOf(paths.cacheFolder(name), CACHED));
  const files = (await Promise.all(lists))
    .flat()
    .filter(({ path, stats }) => !UNFINISHED.test(path) || Date.now() - stats.mtimeMs > 3_600_000)
    .map(({ path, stats }) => ({
      path,
      usedAt: stats.mtimeMs,
      gain: sweep.gainOf(stats),
      isLocked: locked.has(basename(path)),
    }))
    .sort((a, b) => Number(a.isLocked) - Number(b.isLocked) || a.usedAt - b.usedAt);

  let total = files.reduce((sum, { gain }) => sum + gain, 0);
  for (const { path, usedAt, gain, isLocked } of files) {
    if (!(usedAt <= cutoff && !isLocked) && !(total > budget && gain > 0)) continue;
    await sweep.delete('cache', path);
    total -= gain;
  }
  for (const { path, stats } of await entriesOf(paths.cacheFolder('osworld')))
    if (stats.mtimeMs <= cutoff) await sweep.delete('cache', path);
}

export async function pruneLogs(sweep: Sweep, cutoff: number): Promise<void> {
  for (const { path, stats } of await entriesOf(sweep.paths.logs, /-\d{8}T\d{9}Z\.log$|-setup-[0-9a-f]{6}$/))
    if (stats.mtimeMs <= cutoff) await sweep.delete('log', path);
}

/** Mirrors drop old versions, so the cache may hold the last copy of what a named image's lock lists. */
async function lockedDownloads({ store }: Context): Promise<Set<string>> {
  const hashes = new Set<string>();
  for (const digest of new Set([...(await store.names()).values()].flatMap(({ source }) => source ?? []))) {
    const { lock = {} } = (await unlessDamaged(store.attachments<Provenance>(digest))) ?? {};
    for (const [hash] of JSON.stringify(lock).matchAll(/[0-9a-f]{64}/g)) hashes.add(hash);
  }
  return hashes;
}
