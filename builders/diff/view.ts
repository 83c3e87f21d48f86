import type { ByteString } from '../../host/tar.js';
import type { Machine } from '../../machine/machine.js';
import { guestScript, shell } from '../../machine/transport.js';
import { isOfOneMachine } from '../layers/normalise.js';
import { STEP_TIMEOUT_MS } from '../operations.js';

export interface FileFacts {
  /** As find's %y. */
  type: string;
  mode: string;
  owner: string;
  size: number;
  target: ByteString;
  /** Files with the same stamp are the same file, untouched. */
  stamp: string;
}

/** A machine's files and installed packages. */
export interface FileView {
  files: Map<ByteString, FileFacts>;
  /** Name to version. */
  packages: Map<string, string>;
  hash(paths: ByteString[]): Promise<Map<ByteString, string>>;
}

const LIST_PACKAGES = `
if command -v dpkg-query >/dev/null; then dpkg-query -W -f '\${db:Status-Status} \${binary:Package} \${Version}\\n'; fi
if command -v rpm >/dev/null; then rpm -qa --qf 'installed %{NAME} %{EVR}\\n' || true; fi`;
/** These change with every start, and say nothing about an image or a task. */
const NOISE =
  /^(etc\/machine-id|var\/log\/(wtmp|btmp|lastlog)[^/]*|(var\/)?tmp\/systemd-private-.*|var\/lib\/systemd\/random-seed)$/;

/** `origin` names the file system that the machine's disk started as. Inodes mean nothing between two of those. */
export async function viewOf(machine: Machine, origin: string, signal?: AbortSignal): Promise<FileView> {
  const options = { user: 'root', env: { PATH: '/usr/bin:/bin', LC_ALL: 'C' }, timeoutMs: STEP_TIMEOUT_MS, signal };
  const read = (what: string, script: string, stdin?: Buffer): Promise<ByteString> =>
    machine.mustRead(what, shell(script), { ...options, stdin }, 'latin1');
  const [listing, installed] = await Promise.all([
    read('Listing the files', guestScript('describe-files.sh')),
    read('Listing the packages', LIST_PACKAGES),
  ]);

  const files = new Map<ByteString, FileFacts>();
  for (const [, facts = '', path = '', target = ''] of listing.matchAll(/([^\0]*)\0\/([^\0]*)\0([^\0]*)\0/g)) {
    const [type = '', mode = '', owner = '', size, stamp] = facts.split(' ');
    if (!isOfOneMachine(path) && !NOISE.test(path))
      files.set(path, { type, mode, owner, size: Number(size), target, stamp: `${origin} ${stamp}` });
  }
  const packages = new Map<string, string>();
  // rpm can have several versions of one name, as it does of the kernel.
  for (const [, name = '', version] of installed
    .split('\n')
    .sort()
    .map((line) => /^installed (\S+) (\S+)$/.exec(line) ?? []))
    if (version) packages.set(name, [packages.get(name), version].filter(Boolean).join(', '));

  const hash = async (paths: ByteString[]): Promise<Map<ByteString, string>> => {
    const stdin = Buffer.from(paths.map((path) => `/${path}\0`).join(''), 'latin1');
    // xargs says 123 when a file has vanished meanwhile.
    const sums = await read('Hashing files', 'xargs -0r sha256sum --zero || [ $? = 123 ]', stdin);
    return new Map(Array.from(sums.matchAll(/(\w{64}) {2}\/([^\0]*)\0/g), ([, sum = '', path = '']) => [path, sum]));
  };
  return { files, packages, hash };
}
