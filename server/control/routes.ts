import { z } from 'zod';
import { Images } from '../../api/images.js';
import { Desktop } from '../../desktop/desktop.js';
import type { Screens } from '../../desktop/screens.js';
import type { Context } from '../../overlays/context.js';
import { LocalManager } from '../../overlays/local-manager.js';
import type { LocalOverlay } from '../../overlays/local-overlay.js';
import { startOne } from '../../overlays/manager.js';
import { PoolSettings } from '../../overlays/pools/pools.js';
import { SnapshotStore, takeSnapshot } from '../../overlays/snapshots/snapshots.js';
import { hasStandby } from '../../overlays/start.js';
import type { OverlayInfo, ServeOptions } from '../../overlays/types.js';
import { keepAndReset } from '../../tasks/keep.js';
import type { Admission } from './admission.js';
import { IMAGE, OVERLAY, PICTURE, POOL, POOL_SETTING, PRUNE, RENEW, RESET, SNAPSHOT, START, TAKE } from './schemas.js';

/** What one request is served with. */
export interface Scope {
  context: Context;
  screens: Screens;
  admission: Admission;
  /** Where gateways must listen for this server's clients to reach them. */
  gateway: ServeOptions;
  /** An overlay with the links that work for this client. */
  present(info: OverlayInfo): OverlayInfo;
  /** The path's one parameter, and the overlay with that id. */
  subject: string;
  overlay: LocalOverlay;
  /** Aborts when the client leaves. */
  signal: AbortSignal;
}

export interface Route<Input = never> {
  name: string;
  method: 'get' | 'post' | 'put' | 'delete';
  path: string;
  summary: string;
  /** The query of a GET, and otherwise the body. */
  input?: z.ZodType;
  status?: 200 | 201;
  reply: z.ZodType | 'picture';
  handle(scope: Scope, input: Input): Promise<object>;
}

function route<Schema extends z.ZodType>(definition: Route<z.output<Schema>> & { input?: Schema }): Route {
  return definition;
}

export const ROUTES: Route[] = [
  route({
    name: 'listImages',
    method: 'get',
    path: '/v1/images',
    summary: 'The named images, keyed by name',
    reply: z.record(z.string(), IMAGE),
    handle: ({ context }) => new Images(context).list(),
  }),
  route({
    name: 'listOverlays',
    method: 'get',
    path: '/v1/overlays',
    summary: 'All overlays of the store, whoever started them',
    reply: z.array(OVERLAY),
    handle: async ({ context, present }) => (await new LocalManager(context).list()).map(present),
  }),
  route({
    name: 'startOverlay',
    method: 'post',
    path: '/v1/overlays',
    summary: 'Start an overlay, and answer once it is ready. A client that leaves before then cancels it',
    input: START,
    status: 201,
    reply: OVERLAY,
    async handle(
      { context, admission, gateway, present, signal },
      { image = '', from, ttl_seconds, serve, auth, any_user: anyUser, ...machine },
    ) {
      const options = { ...machine, anyUser, ttlMs: ttl_seconds * 1000, serve: serve && { ...gateway, auth }, signal };
      const origin = from ? { snapshot: from } : { image };
      const overlay = await admission.admit(
        () => startOne(new LocalManager(context), origin, options),
        () => hasStandby(context, origin, options),
      );
      return present(await overlay.info());
    },
  }),
  route({
    name: 'getOverlay',
    method: 'get',
    path: '/v1/overlays/{id}',
    summary: 'One overlay, with its status as found now',
    reply: OVERLAY,
    handle: async ({ overlay, present }) => present(await overlay.info()),
  }),
  route({
    name: 'removeOverlay',
    method: 'delete',
    path: '/v1/overlays/{id}',
    summary: 'Stop an overlay and delete its layer',
    reply: z.object({ removed: z.array(z.string()) }),
    handle: ({ overlay }) => overlay.remove().then(() => ({ removed: [overlay.id] })),
  }),
  route({
    name: 'resetOverlay',
    method: 'post',
    path: '/v1/overlays/{id}/reset',
    summary: 'Discard all that the task did. The id, addresses and expiry stay',
    input: RESET,
    reply: OVERLAY.extend({
      elapsed_ms: z.int(),
      kept: z.object({ overlay: z.string(), path: z.string().describe('Its record, on the server') }).optional(),
    }),
    async handle({ context, overlay, admission, present }, { keep, to }) {
      const started = performance.now();
      // It is finished even if the client leaves, or the overlay would be left without a machine.
      const info = await (keep
        ? admission.admit(() => keepAndReset(context, overlay, keep, { to }))
        : overlay.reset({ to }));
      return { ...present(info), elapsed_ms: Math.round(performance.now() - started) };
    },
  }),
  route({
    name: 'renewOverlay',
    method: 'post',
    path: '/v1/overlays/{id}/renew',
    summary: 'Start its time to live again',
    input: RENEW,
    reply: OVERLAY,
    handle: async ({ overlay, present }, { ttl_seconds }) =>
      present(await overlay.renew(ttl_seconds && ttl_seconds * 1000)),
  }),
  route({
    name: 'openOverlay',
    method: 'post',
    path: '/v1/overlays/{id}/open',
    summary: 'Give it a gateway if it has none',
    reply: OVERLAY,
    async handle({ overlay, gateway, present }) {
      const info = await overlay.info();
      return present(info.api_url ? info : await overlay.open(gateway));
    },
  }),
  route({
    name: 'getScreenshot',
    method: 'get',
    path: '/v1/overlays/{id}/screenshot',
    summary: 'Its screen as it is now',
    input: PICTURE,
    reply: 'picture',
    async handle({ overlay, screens }, options) {
      const desktop = new Desktop(await overlay.current(), screens);
      const width = options.width && Math.min(options.width, (await desktop.size()).width);
      const picture = await desktop.screenshot({ ...options, width });
      return new Response(picture, { headers: { 'Content-Type': `image/${options.format}` } });
    },
  }),
  route({
    name: 'takeSnapshot',
    method: 'post',
    path: '/v1/overlays/{id}/snapshot',
    summary: "Save a VM's disk and memory under a name. The overlay goes on",
    input: TAKE,
    status: 201,
    reply: SNAPSHOT,
    handle: ({ context, overlay, admission, signal }, { name }) =>
      admission.admit(() => takeSnapshot(context, overlay, name, { signal })),
  }),
  route({
    name: 'listSnapshots',
    method: 'get',
    path: '/v1/snapshots',
    summary: 'The snapshots, oldest first',
    reply: z.array(SNAPSHOT),
    handle: ({ context }) => new SnapshotStore(context).list(),
  }),
  route({
    name: 'deleteSnapshot',
    method: 'delete',
    path: '/v1/snapshots/{name}',
    summary: 'Delete a snapshot. Its forks go on, and still reset to it',
    reply: z.object({ deleted: z.array(z.string()) }),
    handle: ({ context, subject }) => new SnapshotStore(context).delete(subject).then(() => ({ deleted: [subject] })),
  }),
  route({
    name: 'pruneSnapshots',
    method: 'post',
    path: '/v1/snapshots/prune',
    summary: 'Delete the snapshots that have no fork, and list them',
    input: PRUNE,
    reply: z.array(SNAPSHOT),
    handle: ({ context }, { older_than_seconds, dry_run }) =>
      new SnapshotStore(context).prune({ olderThanMs: older_than_seconds * 1000, dryRun: dry_run }),
  }),
  route({
    name: 'listPools',
    method: 'get',
    path: '/v1/pools',
    summary: 'The pools of standbys',
    reply: z.array(POOL),
    handle: ({ context }) => new PoolSettings(context).list(),
  }),
  route({
    name: 'setPool',
    method: 'put',
    path: '/v1/pools/{image}',
    summary: 'Keep this many standbys, and answer once they are ready. 0 ends the pool',
    input: POOL_SETTING,
    reply: POOL,
    async handle({ context, admission, subject, signal }, { size, ...machine }) {
      const pools = new PoolSettings(context);
      const set = (): Promise<object> => pools.set(subject, size, { ...machine, signal });
      const held = (await pools.list()).find(({ image }) => image === subject)?.size ?? 0;
      return size > held ? admission.admit(set) : set();
    },
  }),
];
