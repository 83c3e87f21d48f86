import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import { createStaging } from '../../host/staging.js';
import { withLease } from '../../images/leases.js';
import { findWarmState, publishWarmState } from '../../machine/warm-states.js';
import { findGolden } from '../../overlays/goldens.js';
import { WARM_FILE_NAMES } from '../../platforms/qemu/warm-files.js';
import { contextOf, machineOf } from './faults.js';
import { HELLO, openStore } from './system.js';

/** Names the shared store's hello image in `store`, which saves a build, and for a VM also a boot. */
export async function lendHello(store, name, platform = 'linux-docker') {
  const [lender, own] = [await openStore(), `hello-${platform}`];
  await lender.gilt.images.create(HELLO, { platform, name: own });
  const [from, to] = [contextOf(lender), contextOf(store)];
  const golden = await findGolden(from, own);
  await withLease(to, async (lease) => {
    await to.store.addDocument(readFileSync(from.store.blobPath(golden.digest)), from.store.filesOf(golden), lease);
    await to.store.setName(name, golden, { description: '' });
  });
  if (platform === 'linux-qemu') await lendWarmState(store, golden.digest);
}

/** Copies the shared store's warm state of that golden. */
export async function lendWarmState({ paths }, digest) {
  const lender = await openStore();
  // The overlay tells which state is the usual one, and holds it during the copy.
  await using overlay = await lender.gilt.overlays.start(digest);
  const { warm } = await machineOf(lender, overlay.id);
  const key = warm.replace(/-\w+$/, '');
  if (await findWarmState(paths, key, WARM_FILE_NAMES)) return;
  await using staging = await createStaging(paths);
  const copy = join(staging.folder, 'warm');
  // A hard link would move the change time by which the lender knows that its state is whole.
  await execa('cp', ['-a', '--sparse=always', join(lender.paths.dataFolder('warm'), warm), copy]);
  await publishWarmState(paths, key, digest, copy, WARM_FILE_NAMES);
}
