import { spawnSync } from 'node:child_process';
import { readdirSync, readFileSync, statSync } from 'node:fs';
import { hasCode } from './errors.js';

/** A pid alone may belong to another process by the time it is read back. */
export interface ProcessIdentity {
  pid: number;
  started: string;
  boot: string;
}

let cachedBootId: string | undefined;

export function bootId(): string {
  cachedBootId ??=
    process.platform === 'linux'
      ? readFileSync('/proc/sys/kernel/random/boot_id', 'utf8').trim()
      : ask('sysctl', '-n', 'kern.bootsessionuuid');
  return cachedBootId;
}

/** Nothing when the process has ended. */
export function identify(pid: number): ProcessIdentity | undefined {
  const started = process.platform === 'linux' ? startTimeFromProc(pid) : ask('ps', '-o', 'lstart=', '-p', `${pid}`);
  return started ? { pid, started, boot: bootId() } : undefined;
}

export function isRunning(identity: ProcessIdentity): boolean {
  return identity.boot === bootId() && identify(identity.pid)?.started === identity.started;
}

export function kill(identity: ProcessIdentity, signal: NodeJS.Signals = 'SIGKILL'): void {
  try {
    if (isRunning(identity)) process.kill(identity.pid, signal);
  } catch (error) {
    if (!hasCode(error, 'ESRCH')) throw error;
  }
}

/** This user's processes that have `file` open, and `argument` on their command line. */
export function holdersOf(file: string, argument: string): ProcessIdentity[] {
  const holds = (pid: string): boolean => {
    if (process.platform !== 'linux') return ask('ps', '-o', 'args=', '-p', pid).includes(argument);
    try {
      if (!readFileSync(`/proc/${pid}/cmdline`, 'utf8').split('\0').includes(argument)) return false;
      const { dev, ino } = statSync(file);
      const opened = readdirSync(`/proc/${pid}/fd`).map((fd) =>
        statSync(`/proc/${pid}/fd/${fd}`, { throwIfNoEntry: false }),
      );
      return opened.some((other) => other?.ino === ino && other.dev === dev);
    } catch {
      // It has ended, or is another user's.
      return false;
    }
  };
  const candidates = process.platform === 'linux' ? readdirSync('/proc') : ask('lsof', '-t', file).split('\n');
  return candidates.filter((pid) => /^\d+$/.test(pid) && holds(pid)).flatMap((pid) => identify(Number(pid)) ?? []);
}

function startTimeFromProc(pid: number): string | undefined {
  try {
    const stat = readFileSync(`/proc/${pid}/stat`, 'utf8');
    // proc(5): the name in parentheses may hold spaces. The state follows it, and the start time 19 fields on.
    const fields = stat.slice(stat.lastIndexOf(')') + 2).split(' ');
    return fields[0] === 'Z' ? undefined : fields[19];
  } catch (error) {
    if (hasCode(error, 'ENOENT', 'ESRCH')) return undefined;
    throw error;
  }
}

export function ask(program: string, ...args: string[]): string {
  return spawnSync(program, args, { encoding: 'utf8', env: { ...process.env, LC_ALL: 'C', TZ: 'UTC' } }).stdout.trim();
}
