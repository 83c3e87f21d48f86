import { unless } from '../host/errors.js';
import type { Context } from '../overlays/context.js';
import { type ManagedOverlay, type NameAt, type Origin, type OverlayManager, startOne } from '../overlays/manager.js';
import type { StartOptions } from '../overlays/types.js';
import type { Overlay, Overlays } from './types.js';

/** The public face of an overlay: its lifecycle, with what `images/`, `tasks/` and its machine add to that. */
function handleOf(context: Context, overlay: ManagedOverlay): Overlay {
  return {
    id: overlay.id,
    info: () => overlay.info(),
    exec: (argv, options) => overlay.exec(argv, options),
    upload: async (hostPath, guestPath, options = {}) =>
      (await import('../machine/files/upload.js')).upload(await overlay.machine(), hostPath, guestPath, options),
    download: async (guestPath, hostPath, options = {}) =>
      (await import('../machine/files/download.js')).download(await overlay.machine(), guestPath, hostPath, options),
    connect: async (target) => (await overlay.machine()).connect(target),
    screenshot: async () => (await import('../desktop/screenshot.js')).takeScreenshot(await overlay.machine()),
    logs: async () => (await overlay.machine()).logs(),
    diff: async (options = {}) => (await import('../images/diff.js')).diffOverlay(context, overlay, options),
    commit: async (name, options = {}) =>
      (await import('../images/commit.js')).commitOverlay(context, overlay, name, options),
    snapshot: async (name, options = {}) =>
      (await import('../overlays/snapshots/snapshots.js')).takeSnapshot(context, overlay, name, options),
    setup: async (task, options = {}) =>
      (await import('../tasks/osworld/setup.js')).applyTask(context, overlay, task, options),
    async reset({ keep, ...call } = {}) {
      const started = performance.now();
      if (!keep) return overlay.reset(call).then(() => ({ elapsedMs: performance.now() - started }));
      const { kept } = await (await import('../tasks/keep.js')).keepAndReset(context, overlay, keep, call);
      return { elapsedMs: performance.now() - started, kept };
    },
    open: (options = {}) => overlay.open(options),
    renew: (ttlMs) => overlay.renew(ttlMs),
    remove: () => overlay.remove(),
    [Symbol.asyncDispose]: () => unless(overlay.remove(), 'not-found'),
  };
}

export function overlaysOf(context: Context, manager: () => Promise<OverlayManager>): Overlays {
  const one = async (origin: Origin, options: StartOptions = {}): Promise<Overlay> =>
    handleOf(context, await startOne(await manager(), origin, options));
  const many = async (origin: Origin, count: number, options: StartOptions = {}): Promise<Overlay[]> => {
    const nameAt: NameAt = (index) => options.name && `${options.name}-${index + 1}`;
    return (await (await manager()).startAll(origin, count, nameAt, options)).map((each) => handleOf(context, each));
  };
  return {
    start: (image, options) => one({ image }, options),
    startMany: (image, count, options) => many({ image }, count, options),
    fork: (snapshot, options) => one({ snapshot }, options),
    forkMany: (snapshot, count, options) => many({ snapshot }, count, options),
    get: async (id) => handleOf(context, await (await manager()).get(id)),
    list: async () => (await manager()).list(),
    remove: async (id) => (await manager()).remove(id),
    removeAll: async () => (await manager()).removeAll(),
  };
}
