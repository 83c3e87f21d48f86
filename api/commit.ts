import { GiltError } from '../host/errors.js';
import { checkName } from '../host/names.js';
import type { CommitOptions, CommitResult } from '../overlays/types.js';
import type { Context } from './context.js';
import { builderFor } from './platforms.js';
import { openWorkspace } from './workspace.js';

/** Seals what an overlay has on its disk as a new golden, and points `name` at it. */
export function commitOverlay(
  context: Context,
  id: string,
  given: string | undefined,
  options: CommitOptions,
): Promise<CommitResult> {
  if (given !== undefined) checkName('image name', given);
  const { store } = context;
  return context.withLease(async (lease) => {
    await using held = await (await context.manager()).hold(id, options.signal);
    const { golden: parent, record, folder, spec } = held;
    const name = given ?? record.commit_to;
    if (name === undefined) {
      throw new GiltError('usage', `The commit of ${id} needs a name`, { hint: `Run: gilt overlay commit ${id} NAME` });
    }
    await using workspace = await openWorkspace(context, options);
    const builder = await builderFor(parent.platform, parent.settings);
    options.onProgress?.({ type: 'notice', message: `Committing ${id}.` });
    const { files, extras = spec.extras } = await builder.commit({ ...spec, folder }, workspace);
    const golden = await store.add(parent, files, lease, extras);
    options.signal?.throwIfAborted();
    const description = options.description ?? `${record.image}, changed by hand in ${id}`;
    const before = (await store.names()).get(name);
    const { history } = await store.setName(name, golden, {
      description,
      promise: 'changed-by-hand',
      committed_from: parent.digest,
    });
    if (given === undefined && before && ![before.digest, before.committed_from].includes(parent.digest)) {
      const message = `Warning: ${name} had moved to ${before.digest} since ${id} started. This commit lacks those changes.`;
      options.onProgress?.({ type: 'notice', message });
    }
    return { name, digest: golden.digest, previous: history[0]?.digest };
  });
}
