import { basename } from 'node:path';
import { tryLock } from '../../host/locks.js';
import { trashAbandonedStaging } from '../../host/staging.js';
import { entriesOf, type Sweep } from '../../host/sweep.js';
import { strays } from '../../machine/strays.js';
import { lockStore } from '../../registry/local/leases.js';
import { sweepPartialFiles } from '../../registry/transfer/partial-file.js';

/** What killed processes left behind. */
export async function pruneLeftovers(sweep: Sweep): Promise<void> {
  const { paths } = sweep;
  for (const { path } of await entriesOf(paths.dataFolder('trash'))) await sweep.count('leftover', path);
  await trashAbandonedStaging(paths, (folder) => sweep.trash('leftover', folder));
  await sweepPartialFiles(paths, { keptMs: 0, discard: (file) => sweep.delete('leftover', file) });
  await sweep.attempt('Sockets', async () => {
    const sockets = await entriesOf(paths.runtimeFolder(), /^[0-9a-f]{12}(\.ssh)?$/);
    for (const { path } of await strays(paths, sockets, (socket) => basename(socket.path, '.ssh')))
      await sweep.delete('leftover', path);
  });
  for (const { path } of sweep.isDry ? [] : await entriesOf(paths.dataFolder('locks'))) {
    // Releasing a lock deletes its file. A service that found its own taken would leave.
    if (basename(path) !== 'service') (await tryLock(path))?.[Symbol.dispose]();
  }
  using _store = await lockStore(paths);
  for (const { path } of await entriesOf(paths.state, /^images(\.last-good)?\.json\.\d+$/))
    await sweep.delete('leftover', path);
}
