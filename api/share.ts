import { GiltError } from '../host/errors.js';
import { checkName } from '../host/names.js';
import { inStep } from '../host/progress.js';
import { createStaging } from '../host/staging.js';
import { type Digest, digestOf } from '../registry/digest.js';
import { type OciFormat, receiveGolden, receiveParcel, sendParcel } from '../registry/formats/oci-formats.js';
import type { Parcel } from '../registry/formats/parcel.js';
import type { Golden } from '../registry/golden.js';
import type { Lease } from '../registry/local/leases.js';
import { type Index, type Manifest, parseManifest } from '../registry/oci.js';
import type { ConnectOptions } from '../registry/remote/connection.js';
import { formatReference, parseReference, type Reference } from '../registry/remote/reference.js';
import { Repository } from '../registry/remote/repository.js';
import { KnownBlobs } from '../registry/transfer/known-blobs.js';
import { Receiver } from '../registry/transfer/receiver.js';
import { Sender } from '../registry/transfer/sender.js';
import type { Context } from './context.js';
import { packParcel, storeParcel } from './parcels.js';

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
  const parcel = await packParcel(context, image, lease);
  if (parcel.golden.platform === 'windows-qemu') {
    const message = "Warning: Windows' licence limits who may be given a copy. Push it only to a private registry.";
    options.onProgress?.({ type: 'notice', message });
  }
  await using staging = await createStaging(host.paths);
  await using repository = await Repository.open(host.env, reference, 'pull,push', options);
  const sender = new Sender({
    ...options,
    host,
    target: repository,
    known: new KnownBlobs(host.paths, reference),
    folder: staging.folder,
  });
  const { digest } = await inStep(`Push ${formatReference(reference)}`, options, () =>
    sendParcel(sender, parcel, options.as ?? 'gilt'),
  );
  return {
    digest: parcel.golden.digest,
    reference: formatReference({ ...reference, digest }),
    transferred_bytes: sender.transferredBytes,
  };
}

export function pullImage(context: Context, source: string, options: PullOptions): Promise<PullResult> {
  const reference = parseReference(source);
  const name = checkName(
    'image name',
    options.name ?? (reference.repository.split('/').at(-1) as string).slice(0, 100),
  );
  return context.withLease(async (lease) => {
    const { parcel, ...transfer } = await fetchImage(context, reference, lease, options);
    const { golden, details } = parcel;
    const description = details.description ?? formatReference(reference);
    await context.store.setName(name, golden, { ...details, description, pulled_from: transfer.reference });
    if (options.warm) await (await context.manager()).prepare(golden, options);
    return { name, ...transfer };
  });
}

/** Gets an image into the store with no name. Only `lease` keeps it. */
export function fetchImage(
  context: Context,
  reference: Reference,
  lease: Lease,
  options: ConnectOptions,
): Promise<Transfer & { parcel: Parcel }> {
  return withReceiver(context, reference, lease, options, (receiver) =>
    inStep(`Pull ${formatReference(reference)}`, options, async () => {
      const { digest, read, size } = await findManifest(receiver, reference);
      let parcel = await pulledBefore(context, digest, lease);
      if (!parcel) {
        parcel = await receiveParcel(receiver, await read());
        await storeParcel(context, parcel, lease);
        await receiver.forgetFinished();
      }
      return {
        parcel,
        digest: parcel.golden.digest,
        reference: formatReference({ ...reference, digest }),
        transferred_bytes: receiver.transferredBytes + size,
      };
    }),
  );
}

/** What a registry has under a reference, without fetching its files. */
export async function describeImage(
  context: Context,
  reference: Reference,
  options: ConnectOptions,
): Promise<{ golden: Golden; manifest: Digest }> {
  using lease = context.store.lease();
  return await withReceiver(context, reference, lease, options, async (receiver) => {
    const { digest, read } = await findManifest(receiver, reference);
    return { golden: await receiveGolden(receiver, await read()), manifest: digest };
  });
}

async function withReceiver<T>(
  { host, store }: Context,
  reference: Reference,
  lease: Lease,
  options: ConnectOptions,
  work: (receiver: Receiver) => Promise<T>,
): Promise<T> {
  await using staging = await createStaging(host.paths);
  await using source = await Repository.open(host.env, reference, 'pull', options);
  const known = new KnownBlobs(host.paths, reference);
  return await work(new Receiver({ ...options, host, store, lease, source, known, folder: staging.folder }));
}

/** A reference with a digest costs no request until `read`. `size` is what was fetched for a tag. */
async function findManifest(
  receiver: Receiver,
  { digest, tag }: Reference,
): Promise<{ digest: Digest; size: number; read(): Promise<Manifest | Index> }> {
  if (digest) return { digest, size: 0, read: () => receiver.readManifest(digest) };
  const bytes = await (receiver.parts.source as Repository).readManifest(tag as string);
  return { digest: digestOf(bytes), size: bytes.length, read: async () => parseManifest(bytes) };
}

/** Other tools' formats do not say what their disk hashes to, so only the manifest tells that the store has it. */
async function pulledBefore(context: Context, manifest: Digest, lease: Lease): Promise<Parcel | undefined> {
  const { store } = context;
  const pulled = [...(await store.names()).values()].find(({ pulled_from }) => pulled_from?.endsWith(manifest));
  if (!pulled || pulled.source) return undefined;
  await lease.add(pulled.digest);
  return (await store.findDamaged([pulled.digest])).length === 0
    ? packParcel(context, pulled.digest, lease)
    : undefined;
}
