import { lstat, rename, rm, stat } from 'node:fs/promises';
import { basename, dirname, join, resolve } from 'node:path';
import { GiltError } from '../host/errors.js';
import { ifExists, randomId } from '../host/files.js';
import { type CallOptions, inStep } from '../host/progress.js';
import { createStaging } from '../host/staging.js';
import type { Context } from '../overlays/context.js';
import type { Digest } from '../registry/digest.js';
import { formatFor, isFolder, writeImage } from '../registry/formats/export.js';
import type { ExportFormat } from '../registry/formats/names.js';
import { readPortable, whileChecking } from './portable.js';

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

/** The target appears whole or not at all. */
export async function exportImage(
  context: Context,
  image: string,
  target: string,
  options: ExportOptions,
): Promise<ExportResult> {
  const { host, store } = context;
  const path = resolve(target);
  const format = options.as ?? formatFor(path);
  await checkTarget(path, !isFolder(format) && options.force === true);
  using lease = store.lease();
  const portable = await readPortable(context, image, lease);
  await using staging = await createStaging(host.paths);
  const partial = join(dirname(path), `.gilt-${randomId()}.partial`);

  const name = (await store.names()).has(image) ? image : undefined;
  const write = (): Promise<void> =>
    whileChecking(portable, options.signal, ({ signal }) =>
      writeImage(portable, format, partial, name, { ...options, signal, host, folder: staging.folder }),
    );
  try {
    await inStep(`Export ${basename(path)}`, options, write);
    await rename(partial, path);
  } finally {
    await rm(partial, { recursive: true, force: true });
  }
  return { digest: portable.golden.digest, path, format };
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
