import { messageOf } from '../../host/errors.js';
import { randomId, randomToken } from '../../host/files.js';
import { mapParallel } from '../../host/parallel.js';
import { inStep } from '../../host/progress.js';
import { parseReference } from '../../registry/remote/reference.js';
import { expiryAfter } from '../records.js';
import type { StartOptions } from '../types.js';
import { PARALLEL_REQUESTS, unless } from './cluster.js';
import { ClusterOverlay, checkNotOver, discard, type OverlayParts } from './overlay.js';
import { type PlanParts, planPods } from './plan.js';
import { podSpecOf, START_TIMEOUT_S } from './pod-spec.js';
import { waitUntilReady } from './readiness.js';
import { BATCH_LABEL, objectName, type StoredOverlay, thisProcess } from './records.js';

/** A cluster cannot see an owner die, so an overlay that has one also gets an end. */
const EPHEMERAL_TTL_MS = 86_400_000;

/** All start, or none is left. `nameAt` gives their ids, where the caller chose them. */
export async function startAll(
  parts: OverlayParts & PlanParts,
  image: string,
  count: number,
  nameAt: (index: number) => string | undefined,
  options: StartOptions,
): Promise<StoredOverlay[]> {
  const { records, pods, patienceMs } = parts;
  const { ephemeral, ttlMs = ephemeral ? EPHEMERAL_TTL_MS : undefined, signal } = options;
  objectName(nameAt(count - 1) ?? 'unnamed');
  const plan = await planPods(parts, image, count, options);
  const { digest, platform, settings } = plan.golden;
  const stem = (parseReference(image).repository.split('/').at(-1) as string).slice(0, 40);
  const ids = Array.from({ length: count }, (_, index) => nameAt(index) ?? `${stem}-${randomId().slice(0, 6)}`);
  // The time to live counts from readiness. This bounds it should the process die before.
  const longest = ttlMs === undefined ? undefined : ttlMs + START_TIMEOUT_S * 1000;
  const common = {
    version: 1,
    image: plan.reference,
    digest,
    platform,
    settings,
    batch: randomId(),
    is_served: Boolean(options.serve),
    owner: thisProcess(),
    expires_at: longest === undefined ? undefined : expiryAfter(longest).expires_at,
  } as const;

  const made = new Map<string, StoredOverlay>();
  const create = async (id: string): Promise<void> => {
    signal?.throwIfAborted();
    // An overlay whose time is up does not keep its id.
    if (options.name)
      await unless(
        records.read(id).then((old) => checkNotOver(parts, old)),
        'not-found',
      );
    const record = { ...common, id, created_at: new Date().toISOString(), pod: podSpecOf(id, plan) };
    const stored = await records.create(record, randomToken());
    made.set(id, stored);
    await pods.create(stored, longest);
  };
  try {
    await inStep(
      `Start ${count === 1 ? 'a pod' : `${count} pods`} in ${parts.cluster.namespace}`,
      options,
      async () => {
        await mapParallel(ids, PARALLEL_REQUESTS, create);
        await waitUntilReady(pods, [...made.values()], {
          ...options,
          patienceMs,
          selector: { labelSelector: `${BATCH_LABEL}=${common.batch}` },
          async onReady(stored, pod) {
            if (ttlMs !== undefined) await pods.endAfter(pod, ttlMs);
            const expires_at = ttlMs === undefined ? undefined : expiryAfter(ttlMs).expires_at;
            made.set(
              stored.record.id,
              await records.change(stored, { expires_at, owner: ephemeral ? common.owner : undefined }),
            );
          },
        });
      },
    );
    const started = ids.map((id) => made.get(id) as StoredOverlay);
    // This also proves that the caller may connect.
    for (const message of await new ClusterOverlay(parts, started[0] as StoredOverlay).transport.notices())
      options.onProgress?.({ type: 'notice', message });
    signal?.throwIfAborted();
    return started;
  } catch (error) {
    const all = [...made.values()];
    // All the Secrets first, since that alone ends the pods. The first failure is the one to report.
    await mapParallel(all, PARALLEL_REQUESTS, (stored) => records.delete(stored))
      .then(() => mapParallel(all, PARALLEL_REQUESTS, (stored) => discard(parts, stored)))
      .catch((failure) => {
        const message = `Warning: some of this start may be left. ${messageOf(failure)}. Look with: gilt overlay list --on kubernetes`;
        options.onProgress?.({ type: 'notice', message });
      });
    throw error;
  }
}
