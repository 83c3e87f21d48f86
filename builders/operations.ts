import { packageFile } from '../host/package-files.js';
import { type GuestFile, listHostFiles } from '../overlays/files/host-files.js';
import { shell } from '../overlays/transport.js';
import { hashFile } from '../registry/digest.js';

/** Every step comes down to one of these two. Each platform's workbench knows how to apply them. */
export type Operation = CommandOperation | FilesOperation;

interface Common {
  title: string;
  user: string;
  timeoutMs: number;
}

export interface CommandOperation extends Common {
  kind: 'command';
  argv: string[];
  env: Record<string, string>;
}

export interface FilesOperation extends Common {
  kind: 'files';
  files: GuestFile[];
}

export const DEFAULT_PATH = '/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin';
export const STEP_TIMEOUT_MS = 3_600_000;

const INSTALL = `
apt-get update --error-on=any -o Acquire::Languages=none -o Acquire::Retries=3
apt-get install --yes --no-install-recommends -o Acquire::Retries=3 -o Dpkg::Use-Pty=0 \\
  -o Dpkg::Options::=--force-unsafe-io -o Dpkg::Options::=--force-confold -- "$@"`;

export function runScript(title: string, script: string, ...args: string[]): CommandOperation {
  const env = { PATH: DEFAULT_PATH };
  return { kind: 'command', title, argv: shell(script, ...args), env, user: 'root', timeoutMs: STEP_TIMEOUT_MS };
}

export function installPackages(title: string, packages: string[]): CommandOperation {
  return runScript(title, INSTALL, ...packages);
}

export async function addFiles(title: string, listed: GuestFile[]): Promise<FilesOperation> {
  const files: GuestFile[] = [];
  for (const file of listed) {
    if (file.type !== 'file' || 'content' in file.source) files.push(file);
    else files.push({ ...file, source: { ...file.source, digest: (await hashFile(file.source.hostPath)).digest } });
  }
  return { kind: 'files', title, files, user: 'root', timeoutMs: STEP_TIMEOUT_MS };
}

/** A host file or folder for a golden. Only the executable bit is kept: the rest depends on a checkout's umask. */
export async function portableFiles(hostPath: string, guestPath: string, fileMode?: number): Promise<GuestFile[]> {
  return (await listHostFiles(hostPath, guestPath)).map((file) => {
    const modes = { file: fileMode ?? (file.mode & 0o100 ? 0o755 : 0o644), directory: 0o755, symlink: 0o777 };
    return { ...file, mode: modes[file.type], mtime: undefined };
  });
}

/** One of the folders in guest/, laid over the guest's root. */
export function guestFolder(name: 'runtime' | 'vm'): Promise<GuestFile[]> {
  return portableFiles(packageFile('guest', name), '/');
}

/** What decides an operation's result. */
export function inputsOf(operation: Operation): unknown {
  const { kind, user } = operation;
  return kind === 'command'
    ? { user, argv: operation.argv, env: operation.env }
    : { user, files: operation.files.map(summarise) };
}

/** A file by its content, and not by where or when the host has it. */
function summarise(file: GuestFile): unknown {
  const source = file.type === 'file' ? file.source : file.type === 'symlink' ? file.target : undefined;
  return [file.path, file.type, file.mode, typeof source === 'object' && 'hostPath' in source ? source.digest : source];
}
