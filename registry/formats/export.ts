import { mkdir } from 'node:fs/promises';
import { extname, join } from 'node:path';
import type { CallOptions } from '../../host/progress.js';
import { Sender } from '../transfer/sender.js';
import { type DiskTools, writeFlatDisk } from './flat-disk.js';
import { LayoutWriter } from './layout.js';
import { writeBundle } from './lume.js';
import type { ExportFormat } from './names.js';
import { sendImage } from './oci-formats.js';
import type { PortableImage } from './portable.js';

const BY_EXTENSION: Record<string, ExportFormat> = { '.qcow2': 'qcow2', '.raw': 'raw', '.img': 'raw' };

export function formatFor(path: string): ExportFormat {
  return BY_EXTENSION[extname(path).toLowerCase()] ?? 'oci';
}

export function isFolder(format: ExportFormat): boolean {
  return format === 'lume';
}

/** An archive keeps `name`, for the import. */
export async function writeImage(
  portable: PortableImage,
  format: ExportFormat,
  target: string,
  name: string | undefined,
  tools: DiskTools & CallOptions,
): Promise<void> {
  if (format === 'qcow2' || format === 'raw') return writeFlatDisk(portable, format, target, tools);
  if (format === 'lume') return writeBundle(portable, target, tools.signal);
  const blobs = join(tools.folder, 'blobs');
  await mkdir(blobs);
  const layout = new LayoutWriter(blobs);
  await sendImage(new Sender({ ...tools, target: layout }), portable, format === 'oci' ? 'gilt' : format);
  await layout.save(target, name, tools.signal);
}
