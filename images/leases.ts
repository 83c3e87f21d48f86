import { explainFullDisk } from '../host/disk-space.js';
import { unlessDamaged } from '../host/documents.js';
import { listWarmStates, retireWarmState } from '../machine/warm-states.js';
import type { Context } from '../overlays/context.js';
import type { Digest } from '../registry/digest.js';
import type { Lease } from '../registry/local/leases.js';

/** For work that adds blobs. Those that it leaves without a name are freed afterwards. */
export async function withLease<T>(context: Context, work: (lease: Lease) => Promise<T>): Promise<T> {
  const lease = context.store.lease();
  try {
    return await work(lease);
  } catch (error) {
    throw explainFullDisk(context.host.paths, error);
  } finally {
    lease[Symbol.dispose]();
    if (lease.mended.size > 0) await retireWarmStates(context, lease.mended);
    // What stays behind is found by the next collection, and must not change the outcome.
    if (lease.hasAdded) await (await import('../overlays/collect.js')).freeUnused(context).catch(() => {});
  }
}

/** A machine that booted from a damaged disk may hold the damage in its memory. */
async function retireWarmStates({ host, store }: Context, repaired: Set<Digest>): Promise<void> {
  for (const state of await listWarmStates(host.paths)) {
    const files = state.golden && (await unlessDamaged(store.filesListedBy(state.golden)));
    if (files?.some((file) => repaired.has(file))) await retireWarmState(state);
  }
}
