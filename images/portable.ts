import { readFile } from 'node:fs/promises';
import { GiltError } from '../host/errors.js';
import type { Context } from '../overlays/context.js';
import { findGolden } from '../overlays/goldens.js';
import type { Digest, HashedFile } from '../registry/digest.js';
import type { PortableImage } from '../registry/formats/portable.js';
import { blobsOf } from '../registry/golden.js';
import type { Lease } from '../registry/local/leases.js';
import { checkForeignProvenance } from './foreign-provenance.js';

/** An image of the store, with all that travels with it. */
export async function readPortable(context: Context, image: string, lease: Lease): Promise<PortableImage> {
  const { store } = context;
  const golden = await findGolden(context, image, lease);
  store.checkWhole(golden);
  const { description, promise, source, committed_from } = (await store.entryOf(image, golden.digest)) ?? {};
  if (source) await lease.add(source);
  const attachments = source && (await store.attachments(source));
  const own = new Set(blobsOf(golden));
  const inStore = (digest: Digest): HashedFile => ({ digest, path: store.blobPath(digest) });
  return {
    golden,
    document: await readFile(store.blobPath(golden.digest)),
    files: [...own].map(inStore),
    details: { description, promise, source: attachments && source, committed_from },
    attached:
      source && attachments ? [source, ...attachments.blobs].filter((digest) => !own.has(digest)).map(inStore) : [],
  };
}

/** Puts an image's blobs into the store. Only `lease` keeps them until the golden gets a name. */
export async function storePortable(
  { store }: Context,
  { document, files, attached, details }: PortableImage,
  lease: Lease,
): Promise<void> {
  const all = [...files, ...attached];
  const source = details.source && all.find(({ digest }) => digest === details.source);
  if (details.source && !source)
    throw new GiltError('bad-image', 'The image lacks the attachments that its manifest names');
  const listed = new Set(source ? [source.digest, ...(await checkForeignProvenance(source, all))] : []);
  await store.addDocument(document, [...files, ...attached.filter(({ digest }) => listed.has(digest))], lease);
}
