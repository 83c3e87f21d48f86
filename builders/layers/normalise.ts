import type { Entry } from './entries.js';

/** What belongs to one running machine, or to its engine. */
const OF_ONE_MACHINE = [
  /^(dev|proc|sys|run)\/./,
  /^etc\/(hostname|hosts|resolv\.conf|mtab)$/,
  /^var\/log\/journal(\/|$)/,
  /^(\.dockerenv|tmp\/\.X0-lock)$/,
  /^etc\/ssh\/ssh_host_\w+_key(\.pub)?$/,
];

/** What records when or where a build ran. The folders stay. */
const BUILD_TRACES = [
  /^var\/(cache\/(apt|dnf|libdnf5)|lib\/apt\/lists|log\/apt)\//,
  /^var\/log\/(dpkg|alternatives|bootstrap|fontconfig|dnf.*|hawkey)\.log$/,
  /^var\/(cache\/debconf|lib\/dpkg)\/[^/]+-old$/,
  /^var\/cache\/ldconfig\/aux-cache$/,
];
/** A link in the place of one of these stays. */
const IDENTITY_FILE = /^var\/lib\/(dbus\/machine-id|systemd\/random-seed)$/;

/** These describe the engine's storage, not the file. */
const LEFT_OUT_XATTRS = /^(security\.selinux$|(trusted|user)\.(overlay|fuseoverlayfs)\.|user\.containers\.)/;

export function isOfOneMachine(path: string): boolean {
  return OF_ONE_MACHINE.some((pattern) => pattern.test(path));
}

export function isLeftOut(path: string, isFile: boolean): boolean {
  return isOfOneMachine(path) || (isFile && [IDENTITY_FILE, ...BUILD_TRACES].some((pattern) => pattern.test(path)));
}

export function withoutMachineTraces(entries: Entry[]): Entry[] {
  return entries
    .filter(({ path, type }) => !isOfOneMachine(path) && !(type === 'file' && IDENTITY_FILE.test(path)))
    .map((entry) => ({
      ...entry,
      xattrs:
        entry.xattrs && Object.fromEntries(Object.entries(entry.xattrs).filter(([key]) => !LEFT_OUT_XATTRS.test(key))),
      // Empty, not absent: systemd then makes up an id without taking the boot for the first of an installation.
      ...(entry.path === 'etc/machine-id' && { size: 0, body: undefined }),
    }));
}

/** Takes out of a layer what would differ between two runs of the same step. */
export function normalise(entries: Entry[], epoch: number): Entry[] {
  return withoutMachineTraces(entries)
    .filter(({ path, type }) => !isLeftOut(path, type === 'file'))
    .map((entry) => ({ ...entry, mtime: Math.min(entry.mtime, epoch) }));
}
