import { createReadStream, createWriteStream } from 'node:fs';
import { stat } from 'node:fs/promises';
import { basename, join, resolve } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { ifFound } from '../host/engine.js';
import { GiltError, messageOf } from '../host/errors.js';
import { ifExists, randomId, readHead } from '../host/files.js';
import { checkName, NAME_PATTERN } from '../host/names.js';
import { type CallOptions, inStep } from '../host/progress.js';
import { createStaging } from '../host/staging.js';
import type { Digest } from '../registry/digest.js';
import { type DiskTools, diskParcel } from '../registry/formats/flat-disk.js';
import { LayoutReader } from '../registry/formats/layout.js';
import { isBundle, readBundle } from '../registry/formats/lume.js';
import { receiveParcel } from '../registry/formats/oci-formats.js';
import type { Parcel } from '../registry/formats/parcel.js';
import type { Lease } from '../registry/local/leases.js';
import { PLATFORM_NAMES, type PlatformName, WINDOWS_SETTINGS } from '../registry/settings.js';
import { decompress } from '../registry/transfer/codecs.js';
import { Receiver } from '../registry/transfer/receiver.js';
import type { Context } from './context.js';
import { storeParcel } from './parcels.js';

export interface ImportOptions extends CallOptions {
  /** By default the name that it was exported under, or else the file's. */
  name?: string;
  /** What a bare disk holds. `linux-qemu` by default. */
  platform?: string;
}

export interface ImportResult {
  name: string;
  digest: Digest;
}

export interface ImportTools extends DiskTools, CallOptions {
  context: Context;
  lease: Lease;
}

interface Found {
  parcel: Parcel;
  name?: string;
}

/** An archive, a disk file or a folder, known by its content. */
export function importImage(context: Context, source: string, options: ImportOptions): Promise<ImportResult> {
  const path = resolve(source);
  const platform = PLATFORM_NAMES.find((known) => known === options.platform);
  if (options.platform && !platform)
    throw new GiltError('usage', `The platform must be one of ${PLATFORM_NAMES.join(', ')}`);
  return importWith(context, `Import ${basename(path)}`, options, async (tools) => {
    const found = await readPath(path, platform, tools);
    const { platform: actual } = found.parcel.golden;
    if (platform && platform !== actual)
      throw new GiltError('usage', `${source} holds a ${actual} image, not one for ${platform}`);
    return {
      ...found,
      name: found.name ?? basename(path).replace(/(\.[a-z]\w{1,4})+$/i, ''),
      description: `Imported from ${basename(path)}`,
    };
  });
}

/** Stores and names what `read` finds. `options.name` wins over the name that it gives. */
export function importWith(
  context: Context,
  title: string,
  options: ImportOptions,
  read: (tools: ImportTools) => Promise<Found & { description: string }>,
): Promise<ImportResult> {
  const { host, store } = context;
  if (options.name !== undefined) checkName('image name', options.name);
  return context.withLease(async (lease) => {
    await using staging = await createStaging(host.paths);
    return await inStep(title, options, async () => {
      const {
        parcel,
        name: suggested = '',
        description,
      } = await read({ ...options, context, lease, host, folder: staging.folder });
      const name = options.name ?? usableName(suggested);
      await storeParcel(context, parcel, lease);
      await store.setName(name, parcel.golden, {
        ...parcel.details,
        description: parcel.details.description ?? description,
      });
      return { name, digest: parcel.golden.digest };
    });
  });
}

/** An image that the container engine has, or nothing. */
export async function readFromEngine(reference: string, tools: ImportTools): Promise<Parcel | undefined> {
  const engine = await (await tools.context.drivers.container()).engine(tools);
  const archive = join(tools.folder, randomId());
  const found = await engine.request('look for an image', (docker) => ifFound(docker.getImage(reference).inspect()));
  if (!found) return undefined;
  await engine.request(
    `save ${reference}`,
    async (docker) =>
      pipeline(await docker.getImage(found.Id).get(), createWriteStream(archive), { signal: tools.signal }),
    3_600_000,
  );
  return (await readLayout(await LayoutReader.ofTar(archive, reference), tools)).parcel;
}

export function usableName(text: string): string {
  const name = text
    .normalize('NFKD')
    .replace(/\p{M}/gu, '')
    .replace(/[^\w.-]+/g, '-')
    .replace(/^[^A-Za-z0-9]+|-+$/g, '')
    .slice(0, 100);
  return NAME_PATTERN.test(name) ? name : 'imported';
}

async function readPath(path: string, platform: PlatformName | undefined, tools: ImportTools): Promise<Found> {
  const stats = await ifExists(stat(path));
  if (!stats) throw new GiltError('not-found', `${path} does not exist`);
  if (stats.isDirectory())
    return (await isBundle(path))
      ? { parcel: await readBundle(path, tools) }
      : readLayout(LayoutReader.ofFolder(path), tools);
  if (!stats.isFile()) throw new GiltError('usage', `${path} is neither a file nor a folder`);
  const plain = await gunzipped(path, tools);
  if ((await readHead(plain, 262)).toString('latin1', 257) === 'ustar')
    return readLayout(await LayoutReader.ofTar(plain, path), tools);
  if (platform === 'linux-docker' || platform === 'macos-lume')
    throw new GiltError('usage', `${path} is no archive, and a disk cannot be a ${platform} image`);
  const settings = platform === 'windows-qemu' ? ({ ...WINDOWS_SETTINGS, control: 'none' } as const) : undefined;
  return { parcel: await diskParcel(plain, path, tools, { platform, settings }) };
}

async function gunzipped(path: string, { host, folder, signal }: ImportTools): Promise<string> {
  if ((await readHead(path, 2)).toString('hex') !== '1f8b') return path;
  const plain = join(folder, randomId());
  await pipeline(decompress('gzip', createReadStream(path), host.env), createWriteStream(plain), { signal }).catch(
    (cause) => {
      if (!`${cause.code}`.startsWith('Z_')) throw cause;
      throw new GiltError('bad-image', `${path} is a damaged gzip file: ${messageOf(cause)}`, { cause });
    },
  );
  return plain;
}

async function readLayout(source: LayoutReader, tools: ImportTools): Promise<Found> {
  const { content, name } = await source.top();
  const receiver = new Receiver({ ...tools, store: tools.context.store, source });
  // An archive is at hand to read again.
  return { name, parcel: await receiveParcel(receiver, content).finally(() => receiver.forgetFinished()) };
}
