import { lstat, mkdir, rename, rm, stat } from 'node:fs/promises';
import { basename, dirname, extname, join, resolve } from 'node:path';
import { GiltError } from '../host/errors.js';
import { ifExists, randomId } from '../host/files.js';
import { type CallOptions, inStep } from '../host/progress.js';
import { createStaging } from '../host/staging.js';
import type { Digest } from '../registry/digest.js';
import { writeFlatDisk } from '../registry/formats/flat-disk.js';
import { LayoutWriter } from '../registry/formats/layout.js';
import { writeBundle } from '../registry/formats/lume.js';
import { sendParcel } from '../registry/formats/oci-formats.js';
import { Sender } from '../registry/transfer/sender.js';
import type { Context } from './context.js';
import { packParcel } from './parcels.js';

/** `oci`, its other name `gilt`, and `container-disk` are OCI layout archives. `lume` is a bundle's folder. */
export type ExportFormat = 'oci' | 'gilt' | 'container-disk' | 'qcow2' | 'raw' | 'lume';

export interface ExportOptions extends CallOptions {
  /** By default as the file's extension says, and else `oci`. */
  as?: ExportFormat;
  /** Replace a file that exists. */
  force?: boolean;
}

export interface ExportResult {
  digest: Digest;
  path: string;
  format: ExportFormat;
}

const BY_EXTENSION: Record<string, ExportFormat> = { '.qcow2': 'qcow2', '.raw': 'raw', '.img': 'raw' };

/** The target appears whole or not at all. */
export async function exportImage(
  context: Context,
  image: string,
  target: string,
  options: ExportOptions,
): Promise<ExportResult> {
  const { host, store } = context;
  const { signal } = options;
  const path = resolve(target);
  const format = options.as ?? BY_EXTENSION[extname(path).toLowerCase()] ?? 'oci';
  await checkTarget(path, format !== 'lume' && options.force === true);
  using lease = store.lease();
  const parcel = await packParcel(context, image, lease);
  await using staging = await createStaging(host.paths);
  const tools = { host, folder: staging.folder, signal };
  const partial = join(dirname(path), `.gilt-${randomId()}.partial`);

  const write = async (): Promise<void> => {
    if (format === 'qcow2' || format === 'raw') return writeFlatDisk(parcel, format, partial, tools);
    if (format === 'lume') return writeBundle(parcel, partial, signal);
    const blobs = join(staging.folder, 'blobs');
    await mkdir(blobs);
    const layout = new LayoutWriter(blobs);
    await sendParcel(new Sender({ ...options, ...tools, target: layout }), parcel, format === 'oci' ? 'gilt' : format);
    await layout.save(partial, (await store.names()).has(image) ? image : undefined, signal);
  };
  try {
    await inStep(`Export ${basename(path)}`, options, write);
    await rename(partial, path);
  } finally {
    await rm(partial, { recursive: true, force: true });
  }
  return { digest: parcel.golden.digest, path, format };
}

async function checkTarget(path: string, mayReplace: boolean): Promise<void> {
  if (!(await ifExists(stat(dirname(path))))?.isDirectory())
    throw new GiltError('usage', `The folder of ${path} does not exist`);
  const existing = await ifExists(lstat(path));
  if (!existing || (mayReplace && existing.isFile())) return;
  throw new GiltError('conflict', `${path} already exists`, {
    hint: existing.isFile() ? 'Pass --force to replace it.' : 'Choose another name.',
  });
}
