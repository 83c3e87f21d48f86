import { GiltError } from '../host/errors.js';
import { checkName } from '../host/names.js';
import { inStep, notify } from '../host/progress.js';
import { createStaging } from '../host/staging.js';
import type { Context } from '../overlays/context.js';
import { prepareStart } from '../overlays/start.js';
import { PLATFORMS } from '../platforms/table.js';
import type { Digest } from '../registry/digest.js';
import type { OciFormat } from '../registry/formats/names.js';
import { receiveImage, sendImage } from '../registry/formats/oci-formats.js';
import type { PortableImage } from '../registry/formats/portable.js';
import type { Lease } from '../registry/local/leases.js';
import { findManifest, withReceiver } from '../registry/pull.js';
import type { ConnectOptions } from '../registry/remote/options.js';
import { formatReference, parseReference, type Reference } from '../registry/remote/reference.js';
import { Repository } from '../registry/remote/repository.js';
import { KnownBlobs } from '../registry/transfer/known-blobs.js';
import { Sender } from '../registry/transfer/sender.js';
import { withLease } from './leases.js';
import { readPortable, storePortable, whileChecking } from './portable.js';

export interface PushOptions extends ConnectOptions {
  /** `gilt` by default, which for a container is an ordinary image. */
  as?: OciFormat;
}

export interface PullOptions extends ConnectOptions {
  /** The last part of the repository's name by default. */
  name?: string;
  /** Also make a VM's warm state, or load a container into the engine. */
  warm?: boolean;
  emulate?: boolean;
}

export interface Transfer {
  /** The golden's. */
  digest: Digest;
  /** In full, with the digest of its manifest. */
  reference: string;
  transferred_bytes: number;
}

export interface PullResult extends Transfer {
  name: string;
}

export async function pushImage(
  context: Context,
  image: string,
  target: string,
  options: PushOptions,
): Promise<Transfer> {
  const { host, store } = context;
  const reference = parseReference(target);
  if (reference.digest) throw new GiltError('usage', 'An image is pushed to a tag, not to a digest');
  using lease = store.lease();
  const portable = await readPortable(context, image, lease);
  const { pushWarning } = PLATFORMS[portable.golden.platform];
  if (pushWarning) notify(options, `Warning: ${pushWarning}`);
  await using staging = await createStaging(host.paths);
  await using repository = await Repository.open(host.env, reference, 'pull,push', options);
  const known = new KnownBlobs(host.paths, reference);
  return await inStep(`Push ${formatReference(reference)}`, options, () =>
    whileChecking(portable, options.signal, async (check) => {
      const sender = new Sender({ ...options, ...check, host, target: repository, known, folder: staging.folder });
      const { digest } = await sendImage(sender, portable, options.as ?? 'gilt');
      return {
        digest: portable.golden.digest,
        reference: formatReference({ ...reference, digest }),
        transferred_bytes: sender.transferredBytes,
      };
    }),
  );
}

export function pullImage(context: Context, source: string, options: PullOptions): Promise<PullResult> {
  const reference = parseReference(source);
  const name = checkName(
    'image name',
    options.name ?? (reference.repository.split('/').at(-1) as string).slice(0, 100),
  );
  return withLease(context, async (lease) => {
    const { portable, ...transfer } = await fetchImage(context, reference, lease, options);
    const { golden, details } = portable;
    const description = details.description ?? formatReference(reference);
    await context.store.setName(name, golden, { ...details, description, pulled_from: transfer.reference });
    if (options.warm) await prepareStart(context, name, golden, options);
    return { name, ...transfer };
  });
}

/** Gets an image into the store with no name. Only `lease` keeps it. */
export function fetchImage(
  context: Context,
  reference: Reference,
  lease: Lease,
  options: ConnectOptions,
): Promise<Transfer & { portable: PortableImage }> {
  return withReceiver(context, reference, lease, options, (receiver) =>
    inStep(`Pull ${formatReference(reference)}`, options, async () => {
      const { digest, read, size } = await findManifest(receiver, reference);
      let portable = await pulledBefore(context, digest, lease);
      if (!portable) {
        portable = await receiveImage(receiver, await read());
        await storePortable(context, portable, lease);
        await receiver.forgetFinished();
      }
      return {
        portable,
        digest: portable.golden.digest,
        reference: formatReference({ ...reference, digest }),
        transferred_bytes: receiver.transferredBytes + size,
      };
    }),
  );
}

/** Other tools' formats do not say what their disk hashes to, so only the manifest tells that the store has it. */
async function pulledBefore(context: Context, manifest: Digest, lease: Lease): Promise<PortableImage | undefined> {
  const { store } = context;
  const pulled = [...(await store.names()).values()].find(({ pulled_from }) => pulled_from?.endsWith(manifest));
  if (!pulled || pulled.source) return undefined;
  await lease.add(pulled.digest);
  return (await store.findDamaged([pulled.digest])).length === 0
    ? readPortable(context, pulled.digest, lease)
    : undefined;
}
