import { createHash, randomBytes } from 'node:crypto';
import {
  existsSync,
  linkSync,
  readFileSync,
  realpathSync,
  renameSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import { hasCode } from './errors.js';

export const IDENTITY_FILE = 'store.json';

export interface Identity {
  version: 1;
  id: string;
  /** Where the store was when it was last opened. */
  path: string;
  /** It began as a copy of another store. */
  is_copy?: boolean;
}

/**
 * The identity of the store in `folder`. A store that was moved keeps its id, and so its running machines. A copy gets a new
 * one, so that it cannot end the machines of the original.
 */
export function identityOf(folder: string): Identity {
  const path = realpathSync(folder);
  const found = readIdentity(path);
  const isRival = (other: string): boolean => readIdentity(other)?.id === found?.id && realpathSync(other) !== path;
  // A backup may be restored to the very path that the original has left.
  const isCopy = found !== undefined && [found.path, storeLinkOf(found.id)].some(isRival);
  if (found?.path === path && !isCopy) return found;
  // A store from before this file was known by its path. A new store must not be, since a moved one may have that id.
  const isNew = !found && ['blobs', IDENTITY_FILE].every((name) => !existsSync(join(path, name)));
  // Another process may have made the store meanwhile.
  if (!found && readIdentity(path)) return identityOf(folder);
  const seed = isNew ? randomBytes(16) : isCopy ? `${path}\0${found.id}` : path;
  const id = found && !isCopy ? found.id : createHash('sha256').update(seed).digest('hex').slice(0, 12);
  const identity: Identity = { version: 1, id, path, is_copy: isCopy || found?.is_copy };
  const draft = join(path, `${IDENTITY_FILE}.${process.pid}`);
  try {
    writeFileSync(draft, `${JSON.stringify(identity)}\n`, { flush: true });
    // Of two processes that make a store at once, the first decides.
    (isNew ? linkSync : renameSync)(draft, join(path, IDENTITY_FILE));
  } catch (error) {
    // Any other store gets the same id next time, so a full disk need not stop the command that frees it.
    if (isNew && !hasCode(error, 'EEXIST')) throw error;
  } finally {
    rmSync(draft, { force: true });
  }
  return (isNew && readIdentity(path)) || identity;
}

export function runtimeFolderOf(id: string): string {
  return `/tmp/gilt-${process.getuid?.()}/${id}`;
}

/** Notes that this store has the machines and sockets of its id. */
export function claimId({ id, path }: Identity): void {
  const link = storeLinkOf(id);
  if (existsSync(link) && realpathSync(link) === path) return;
  const draft = `${link}.${process.pid}`;
  try {
    symlinkSync(path, draft);
    renameSync(draft, link);
  } catch (error) {
    if (!hasCode(error, 'ENOSPC')) throw error;
  }
}

function storeLinkOf(id: string): string {
  return join(runtimeFolderOf(id), 'store');
}

function readIdentity(folder: string): Identity | undefined {
  try {
    const identity: Identity = JSON.parse(readFileSync(join(folder, IDENTITY_FILE), 'utf8'));
    return /^[0-9a-f]{12}$/.test(identity.id) && typeof identity.path === 'string' ? identity : undefined;
  } catch {
    return undefined;
  }
}
