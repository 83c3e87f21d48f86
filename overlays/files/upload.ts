import { basename, posix, resolve } from 'node:path';
import { GiltError } from '../../host/errors.js';
import { type TarItem, tarStream } from '../../host/tar.js';
import type { Machine } from '../machine.js';
import { shell } from '../transport.js';
import { contentOf, type GuestFile, listHostFiles, withParents } from './host-files.js';

export interface TransferOptions {
  /** One hour by default. */
  timeoutMs?: number;
  signal?: AbortSignal;
}

export const TRANSFER_TIMEOUT_MS = 3_600_000;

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
  const account = await lookUpAccount(machine, machine.settings.user, options);
  const target = resolveGuestPath(account.home, guestPath);
  const isFolder =
    guestPath.endsWith('/') || (await machine.exec(['test', '-d', target], asRoot(options))).exitCode === 0;
  const name = /(^|\/)\.$/.test(hostPath) ? '.' : basename(resolve(hostPath));
  await putFiles(
    machine,
    await listHostFiles(hostPath, isFolder ? posix.join(target, name) : target),
    account,
    options,
  );
}

/** Writes files as root. Missing folders are made for `owner`, and those that exist keep their owner and mode. */
export async function putFiles(
  machine: Machine,
  files: GuestFile[],
  owner: Owner,
  options: TransferOptions,
): Promise<void> {
  const unpack = ['tar', '-x', '--absolute-names', '--numeric-owner', '--no-overwrite-dir', '--keep-directory-symlink'];
  const stdin = tarStream(withParents(files).map((file) => toTarItem(file, owner)));
  await machine
    .mustRun('Copying into the guest', [...unpack, '--warning=no-timestamp'], { ...asRoot(options), stdin })
    .finally(() => stdin.destroy());
}

export async function lookUpAccount(
  machine: Machine,
  user: string,
  options: TransferOptions,
): Promise<Owner & { home: string }> {
  const { stdout } = await machine.exec(shell('getent passwd "$1"', user), asRoot(options));
  const [, , uid, gid, , home] = stdout.toString().split(':');
  if (!home) throw new GiltError('guest-failed', `The guest has no user named ${user}`);
  return { uid: Number(uid), gid: Number(gid), home };
}

/** A relative path, or one that starts with `~`, is in the user's home. */
export function resolveGuestPath(home: string, path: string): string {
  return posix.resolve('/', home, path.replace(/^~(\/|$)/, './'));
}

export function asRoot({
  timeoutMs = TRANSFER_TIMEOUT_MS,
  signal,
}: TransferOptions): TransferOptions & { user: string } {
  return { user: 'root', timeoutMs, signal };
}

export function toTarItem(file: GuestFile, { uid, gid }: Owner): TarItem {
  const header = { name: file.path, type: file.type, mode: file.mode | 0o100000, mtime: file.mtime, uid, gid };
  if (file.type === 'file') return { header: { ...header, size: file.size }, body: () => contentOf(file) };
  return { header: file.type === 'symlink' ? { ...header, linkname: file.target } : header };
}
