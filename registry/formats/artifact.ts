import { createReadStream, createWriteStream } from 'node:fs';
import { stat } from 'node:fs/promises';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { z } from 'zod';
import { GiltError } from '../../host/errors.js';
import { randomId } from '../../host/files.js';
import { readTar, tarStream } from '../../host/tar.js';
import { GiB, MiB } from '../../host/units.js';
import { PROMISES } from '../attachments.js';
import { type Digest, type HashedFile, hashFile, hexOf } from '../digest.js';
import { checkForeign, type Descriptor, digestSchema, type Manifest, TITLE } from '../oci.js';
import type { Receiver, Wanted } from '../transfer/receiver.js';
import { MAX_BLOB_BYTES, type Sender } from '../transfer/sender.js';
import { isAllZeros } from '../transfer/sparse.js';
import { checkStaysInside } from './foreign-checks.js';
import type { Details, PortableImage } from './portable.js';

export const ARTIFACT = {
  type: 'application/vnd.gilt.golden.v1',
  config: 'application/vnd.gilt.golden.v1+json',
  part: 'application/vnd.gilt.part.v1+zstd',
  smallFiles: 'application/vnd.gilt.files.v1.tar+zstd',
} as const;

const DESCRIPTION = 'org.opencontainers.image.description';
/** ECR is reported to take 500, and has refused about 300. */
export const MAX_LAYERS = 250;
const MIN_PART_BYTES = 64 * MiB;
const USUAL_PARTS = 100;
/** Attachments below this size share one layer. */
const SMALL_FILE_BYTES = MiB;
const MAX_FILE_BYTES = 4096 * GiB;

const count = z
  .string()
  .regex(/^\d{1,15}$/)
  .transform(Number)
  .pipe(z.number().max(MAX_FILE_BYTES));
const partSchema = z.object({
  'gilt.file': digestSchema,
  'gilt.file.size': count,
  'gilt.offset': count,
  'gilt.length': count,
});
const detailsSchema = z.object({
  [DESCRIPTION]: z
    .string()
    .transform((text) => text.replace(/\p{Cc}/gu, ' ').slice(0, 1000))
    .optional(),
  'gilt.promise': z.enum(PROMISES).optional(),
  'gilt.source': digestSchema.optional(),
  'gilt.committed-from': digestSchema.optional(),
});

/**
 * The size of the parts of each file. It follows from the file's own size, so that goldens which share a file share
 * its parts, unless there would then be more than `maxParts` in all.
 */
export function partSizes(fileSizes: number[], maxParts = MAX_LAYERS - 1): number[] {
  const sizes = fileSizes.map(
    (size) => MIN_PART_BYTES * 2 ** Math.max(0, Math.ceil(Math.log2(size / USUAL_PARTS / MIN_PART_BYTES))),
  );
  // Data that does not compress grows a little.
  const largest = 2 ** Math.floor(Math.log2(MAX_BLOB_BYTES));
  for (;;) {
    const counts = fileSizes.map((size, index) =>
      Math.max(1, Math.ceil(size / Math.min(sizes[index] as number, largest))),
    );
    if (counts.reduce((sum, parts) => sum + parts, 0) <= maxParts) return sizes.map((size) => Math.min(size, largest));
    const [next] = [...counts.keys()]
      .filter((index) => (counts[index] as number) > 1 && (sizes[index] as number) < largest)
      .sort((a, b) => (counts[b] as number) - (counts[a] as number));
    if (next === undefined)
      throw new GiltError(
        'unsupported',
        `The image does not fit ${maxParts} layers of 8G, which is what registries take`,
      );
    (sizes[next] as number) *= 2;
  }
}

/** gilt's own format. `own` are those of the golden's files that are not in an ordinary image beside it. */
export async function sendArtifact(
  sender: Sender,
  { document, attached, details }: PortableImage,
  own: HashedFile[],
): Promise<Manifest> {
  const sized = (files: HashedFile[]): Promise<(HashedFile & { size: number })[]> =>
    Promise.all(files.map(async (file) => ({ ...file, size: (await stat(file.path)).size })));
  const attachments = await sized(attached);
  const small = attachments.filter(({ size }) => size < SMALL_FILE_BYTES);
  const files = [...(await sized(own)), ...attachments.filter((file) => !small.includes(file))];

  const parts: { piece: ReturnType<Sender['pieceOf']>; mediaType: string; annotations: Record<string, string> }[] = [];
  const add = (file: HashedFile, size: number, offset: number, length: number, mediaType: string): void => {
    const facts = {
      'gilt.file': file.digest,
      'gilt.file.size': `${size}`,
      'gilt.offset': `${offset}`,
      'gilt.length': `${length}`,
    };
    const title = `${hexOf(file.digest).slice(0, 12)}-${offset}.zst`;
    parts.push({
      piece: sender.pieceOf(file, offset, length, 'zstd'),
      mediaType,
      annotations: { ...facts, [TITLE]: title },
    });
  };
  for (const [index, step] of partSizes(files.map(({ size }) => size)).entries()) {
    const { size, ...file } = files[index] as (typeof files)[number];
    for (let offset = 0; offset === 0 || offset < size; offset += step) {
      const length = Math.min(step, size - offset);
      // The first part always goes, since it says that there is such a file.
      if (offset === 0 || !(await isAllZeros(sender.pieceOf(file, offset, length, 'none').read())))
        add(file, size, offset, length, ARTIFACT.part);
    }
  }
  if (small.length > 0) {
    const [archive] = await sized([await packSmallFiles(small, sender.parts.folder)]);
    if (archive) add(archive, archive.size, 0, archive.size, ARTIFACT.smallFiles);
  }

  const sent = await sender.sendPieces(parts.map(({ piece }) => piece));
  const layers = parts.map(({ mediaType, annotations }, index): Descriptor => {
    const { digest, size } = sent[index] as Descriptor;
    return { mediaType, digest, size, annotations };
  });
  return {
    artifactType: ARTIFACT.type,
    config: await sender.sendBytes(ARTIFACT.config, document),
    layers,
    annotations: annotationsOf(details),
  };
}

/** Checks the layers' types and places, and fetches nothing. */
export function wantedBy({ layers }: Manifest): (Wanted & { isArchive: boolean })[] {
  const files = new Map<Digest, Wanted & { isArchive: boolean }>();
  for (const blob of layers) {
    if (blob.mediaType !== ARTIFACT.part && blob.mediaType !== ARTIFACT.smallFiles) throw unknownLayer(blob);
    const {
      'gilt.file': digest,
      'gilt.file.size': size,
      'gilt.offset': offset,
      'gilt.length': length,
    } = checkForeign(partSchema, blob.annotations, `The layer ${blob.digest}`);
    const file = files.get(digest) ?? { digest, size, pieces: [], isArchive: blob.mediaType === ARTIFACT.smallFiles };
    if (offset + length > (file.size as number))
      throw new GiltError('bad-image', `The layer ${blob.digest} lies outside its file`);
    file.pieces.push({ blob: { digest: blob.digest, size: blob.size }, codec: 'zstd', offset, length });
    files.set(digest, file);
  }
  return [...files.values()];
}

/** All the files in the artifact. */
export async function receiveArtifact(receiver: Receiver, manifest: Manifest): Promise<HashedFile[]> {
  const wanted = wantedBy(manifest);
  const received = await receiver.receive(wanted);
  const files: HashedFile[] = [];
  for (const [index, file] of received.entries())
    files.push(...(wanted[index]?.isArchive ? await unpackSmallFiles(file.path, receiver.parts.folder) : [file]));
  return files;
}

export function detailsOf({ annotations = {} }: Manifest): Details {
  const found = checkForeign(detailsSchema, annotations, 'The manifest');
  return {
    description: found[DESCRIPTION],
    promise: found['gilt.promise'],
    source: found['gilt.source'],
    committed_from: found['gilt.committed-from'],
  };
}

export function unknownLayer({ mediaType }: Descriptor): GiltError {
  return new GiltError(
    'unsupported',
    `The image has a layer of the type ${JSON.stringify(mediaType)}, which gilt does not know`,
  );
}

export function annotationsOf({ description, promise, source, committed_from }: Details): Record<string, string> {
  const all = {
    [DESCRIPTION]: description,
    'gilt.promise': promise,
    'gilt.source': source,
    'gilt.committed-from': committed_from,
  };
  return Object.fromEntries(Object.entries(all).filter((pair): pair is [string, string] => !!pair[1]));
}

async function packSmallFiles(files: (HashedFile & { size: number })[], folder: string): Promise<HashedFile> {
  const items = files
    .toSorted((a, b) => (a.digest < b.digest ? -1 : 1))
    .map(({ digest, path, size }) => ({
      header: { name: hexOf(digest), size, mtime: new Date(0) },
      body: () => createReadStream(path),
    }));
  const path = join(folder, randomId());
  await pipeline(tarStream(items), createWriteStream(path));
  return hashFile(path);
}

/** Each file is known by what it hashes to, whatever its name. */
async function unpackSmallFiles(archive: string, folder: string): Promise<HashedFile[]> {
  const files: HashedFile[] = [];
  await readTar(createReadStream(archive), async ({ name }, body) => {
    checkStaysInside(name, 'The layer of attachments');
    const path = join(folder, randomId());
    await pipeline(body, createWriteStream(path));
    files.push(await hashFile(path));
  });
  return files;
}
