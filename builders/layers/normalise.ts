import type { Entry } from './entries.js';

/** What records when or where a build ran, or belongs to a running machine. Folders other than these stay. */
const LEFT_OUT = [/^(dev|proc|sys|run)\/./, /^etc\/(hostname|hosts|resolv\.conf)$/, /^var\/log\/journal(\/|$)/];

const LEFT_OUT_FILES = [
  /^var\/(cache\/apt|lib\/apt\/lists|log\/apt)\//,
  /^var\/log\/(dpkg|alternatives|bootstrap|fontconfig)\.log$/,
  /^var\/(cache\/debconf|lib\/dpkg)\/[^/]+-old$/,
  /^var\/cache\/ldconfig\/aux-cache$/,
  /^var\/lib\/(dbus\/machine-id|systemd\/random-seed)$/,
];

/** These describe the engine's storage, not the file. */
const LEFT_OUT_XATTRS = /^(security\.selinux$|(trusted|user)\.(overlay|fuseoverlayfs)\.|user\.containers\.)/;

export function isLeftOut(path: string, isFile: boolean): boolean {
  const matches = (pattern: RegExp): boolean => pattern.test(path);
  return LEFT_OUT.some(matches) || (isFile && LEFT_OUT_FILES.some(matches));
}

/** Takes out of a layer what would differ between two runs of the same step. */
export function normalise(entries: Entry[], epoch: number): Entry[] {
  return entries
    .filter(({ path, type }) => !isLeftOut(path, type === 'file'))
    .map((entry) => ({
      ...entry,
      mtime: Math.min(entry.mtime, epoch),
      xattrs:
        entry.xattrs && Object.fromEntries(Object.entries(entry.xattrs).filter(([key]) => !LEFT_OUT_XATTRS.test(key))),
      // Empty, not absent: systemd then makes up an id without taking the boot for the first of an installation.
      ...(entry.path === 'etc/machine-id' && { size: 0, body: undefined }),
    }));
}
