import { readFile } from 'node:fs/promises';
import { availableParallelism, cpus, homedir, release, totalmem, type } from 'node:os';
import { execa } from 'execa';
import { ifExists } from '../host/files.js';
import type { Host } from '../host/host.js';
import { VERSION } from '../host/package-files.js';
import { findProgram } from '../host/programs.js';
import { formatSize } from '../host/units.js';
import type { Context } from '../overlays/context.js';
import { type Check, examineHost } from './doctor.js';

/** What a bug report needs. It holds no value of a variable, no remote address and no home folder. */
export interface DoctorReport {
  host: Record<string, string>;
  /** The first line of each program's `--version`. */
  programs: Record<string, string>;
  /** The names of the variables that are set and that change what gilt does. */
  variables: string[];
  checks: Check[];
}

const PROGRAMS = 'qemu-system-x86_64 qemu-img podman runc passt mmdebstrap dpkg-deb swtpm zstd perl'.split(' ');
const VARIABLES = /^(GILT_\w+|DOCKER_\w+|XDG_(DATA|STATE|CACHE)_HOME|KUBECONFIG|SOURCE_DATE_EPOCH|(https?|no)_proxy)$/i;

export async function makeReport(context: Context): Promise<DoctorReport> {
  const { host } = context;
  const redact = redactorFor(host);
  const checks = await examineHost(context);
  const versions = await Promise.all(PROGRAMS.map(async (name) => [name, redact(await versionOf(name, host))]));
  return {
    host: await describeHost(),
    programs: Object.fromEntries(versions),
    variables: variablesOf(host.env),
    checks: checks.map((check) => ({ ...check, detail: redact(check.detail), fix: check.fix && redact(check.fix) })),
  };
}

function variablesOf(env: NodeJS.ProcessEnv): string[] {
  return Object.keys(env)
    .filter((name) => VARIABLES.test(name) && env[name])
    .sort();
}

async function describeHost(): Promise<Record<string, string>> {
  const read = async (file: string): Promise<string> => (await ifExists(readFile(file, 'utf8')))?.trim() ?? '';
  const modules = [
    { '0': 'SELinux (permissive)', '1': 'SELinux (enforcing)' }[await read('/sys/fs/selinux/enforce')],
    (await read('/sys/module/apparmor/parameters/enabled')) === 'Y' && 'AppArmor',
    (await read('/proc/sys/kernel/apparmor_restrict_unprivileged_userns')) === '1' && 'restricted user namespaces',
  ];
  return {
    gilt: VERSION,
    node: process.versions.node,
    system: /^PRETTY_NAME="?([^"\n]*)/m.exec(await read('/etc/os-release'))?.[1] ?? type(),
    kernel: `${release()} ${process.arch}`,
    processor: `${cpus()[0]?.model}, ${availableParallelism()} cores`,
    memory: formatSize(totalmem()),
    account: process.getuid?.() === 0 ? 'root' : 'ordinary',
    ...(process.platform === 'linux' && {
      cgroups: (await read('/sys/fs/cgroup/cgroup.controllers')) ? 'v2' : 'v1',
      security: modules.filter(Boolean).join(', ') || 'none',
    }),
  };
}

async function versionOf(name: string, { env }: Host): Promise<string> {
  const program = findProgram(name, { PATH: `${env.PATH}:/usr/sbin` });
  if (!program) return 'not installed';
  const options = { env, extendEnv: false, stdin: 'ignore', timeout: 20_000, reject: false } as const;
  const { stdout, stderr } = await execa(program, ['--version'], options);
  return (stdout || stderr).trim().split('\n')[0] || 'unknown';
}

/** An engine's address may hold a password, and names a computer of the user's. */
function redactorFor({ env }: Host): (text: string) => string {
  const home = env.HOME || homedir();
  const engine = env.DOCKER_HOST?.startsWith('unix://') ? undefined : env.DOCKER_HOST;
  const hideAddresses = (text: string): string =>
    (engine ? text.replaceAll(engine, '(remote)') : text)
      .replace(/\b(?!unix:)([a-z]+:\/\/)[^\s,]+/g, '$1(remote)')
      .replaceAll(`${home}/`, home === '/' ? '//' : '~/');
  // Folders and image names. A plain word, such as "podman", may stand in the report for other reasons.
  const places = variablesOf(env).filter((name) => env[name]?.includes('/'));
  return (text) =>
    places.reduce((hidden, name) => hidden.replaceAll(env[name] as string, `$${name}`), hideAddresses(text));
}
