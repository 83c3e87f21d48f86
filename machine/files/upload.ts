import { basename, posix, resolve } from 'node:path';
import { type TarItem, tarStream } from '../../host/tar.js';
import type { Machine } from '../machine.js';
import { contentOf, type GuestFile, listHostFiles } from './host-files.js';
import { asRoot, type TransferOptions } from './transfer.js';

interface Owner {
  uid: number;
  gid: number;
}

/** As `cp -r`: into `guestPath` when that is a folder, and else under that name. The image's user owns the copy. */
export async function upload(
  machine: Machine,
  hostPath: string,
  guestPath: string,
  options: TransferOptions,
): Promise<void> {
  const { system, settings } = machine;
  const target = await system.resolve(machine, guestPath, options);
  const isFolder =
    /[/\\]$/.test(guestPath) ||
    (await machine.exec(system.command('is-folder', [target]), asRoot(options))).stdout.length > 0;
  const name = /(^|\/)\.$/.test(hostPath) ? '.' : basename(resolve(hostPath));
  const files = await listHostFiles(hostPath, isFolder ? posix.join(target, name) : target);
  await system.putFiles(machine, files, settings.user, options);
}

/** Runs `unpack` as root, with an archive of `items` as its input. */
export async function sendTar(
  machine: Machine,
  unpack: string[],
  items: TarItem[],
  options: TransferOptions,
): Promise<void> {
  const stdin = tarStream(items);
  await machine.mustRun('Copying into the guest', unpack, { ...asRoot(options), stdin }).finally(() => stdin.destroy());
}

export function toTarItem(file: GuestFile, { uid, gid }: Owner): TarItem {
  const header = { name: file.path, type: file.type, mode: file.mode | 0o100000, mtime: file.mtime, uid, gid };
  if (file.type === 'file') return { header: { ...header, size: file.size }, body: () => contentOf(file) };
  return { header: file.type === 'symlink' ? { ...header, linkname: file.target } : header };
}
