import { type Command, InvalidArgumentError, Option } from 'commander';
import type { CallOptions } from '../host/progress.js';
import { parseDuration, parseSize } from '../host/units.js';
import type { CreateOptions } from '../images/create/options.js';
import type { ExecOptions } from '../machine/exec.js';
import type { PortRequest, StartOptions } from '../overlays/types.js';
import type { LoadOptions } from '../recipes/load-types.js';
import type { ConnectOptions } from '../registry/remote/options.js';
import { askForLicence } from './questions.js';
import { readSecrets } from './secrets.js';

export interface MachineFlags {
  name?: string;
  cold?: boolean;
  kvm: boolean;
  network?: 'nat' | 'none';
  allow?: string[];
  anyUser?: boolean;
  port?: PortRequest[];
  memory?: number;
  cpus?: number;
  gpus?: string;
  ttl?: number;
  standby?: boolean;
}

export interface ExecFlags {
  user?: string;
  cwd?: string;
  env?: Record<string, string>;
  timeout?: number;
  stdin?: boolean;
}

export interface RecipeFlags extends Pick<LoadOptions, 'iso' | 'ipsw' | 'version' | 'winarenaApps'> {
  platform?: string;
  distro?: string;
  var?: Record<string, string>;
}

export interface BuildFlags extends RecipeFlags {
  name?: string;
  lock?: string;
  secret?: string[];
  downloadIso?: boolean;
  acceptLicenses?: boolean;
  kvm: boolean;
}

export function withKvmFlag(command: Command): Command {
  return command.option('--no-kvm', 'run VMs in slower software emulation, even if KVM is available');
}

export function networkOption(description: string): Option {
  return new Option('--network <mode>', description).choices(['nat', 'none']);
}

export function withAnyUserFlag(command: Command): Command {
  return command.option(
    '--any-user',
    'let other users of this host reach the forwarded ports, and a gateway with --no-auth (default: only you and root)',
  );
}

/** The flags that a standby must share with a start. */
export function withHardwareFlags(command: Command): Command {
  return withKvmFlag(command)
    .option('--cold', 'boot a VM at each start and reset, instead of waking it from saved memory (its warm state)')
    .addOption(
      networkOption(
        "the guest's network: nat, the default, reaches only public addresses and DNS, and none reaches nothing",
      ),
    )
    .option(
      '--allow <target>',
      'also let the guest reach this IPv4 address, CIDR range or host name, with an optional :PORT (repeatable)',
      addText,
    )
    .option(
      '--memory <size>',
      "the memory of a VM or the memory limit of a container, such as 4G (default: the image's)",
      size,
    )
    .option(
      '--cpus <count>',
      "the CPU count of a VM or the CPU limit of a container (default: the image's)",
      wholeNumber,
    )
    .option('--gpus <which>', 'give a container NVIDIA GPUs: all, a number, or device=0,1 (default: none)');
}

export function withMachineFlags(command: Command): Command {
  return withAnyUserFlag(withHardwareFlags(command))
    .option('--name <id>', "the overlay's id (default: the name of its image, snapshot or task, and a random suffix)")
    .option(
      '--port <guest[:host]>',
      "forward a TCP port on the host's 127.0.0.1 to this guest port; the default host port is a free one (repeatable)",
      addPort,
    )
    .option(
      '--ttl <duration>',
      'remove the overlay this long after it is ready, such as 30m (default: never, or 24h for run on Kubernetes)',
      duration,
    )
    .option(
      '--no-standby',
      'do not start a spare machine (a standby) for the next reset; this saves memory, but resets take longer',
    );
}

export function startOptions(flags: MachineFlags): StartOptions {
  const { name, cold, kvm, network, allow, anyUser, port, memory, cpus, gpus, ttl, standby } = flags;
  return { name, cold, emulate: !kvm, network, allow, anyUser, ports: port, memory, cpus, gpus, ttlMs: ttl, standby };
}

export function withExecFlags(command: Command): Command {
  return command
    .option('--user <name>', "run the command as this user (default: the image's user)")
    .option(
      '--cwd <folder>',
      "run the command in this folder of the guest (default: the image's WORKDIR for the image's user, or else the user's home)",
    )
    .option('--env <name=value>', 'set an environment variable for the command (repeatable)', addPair)
    .option(
      '--timeout <duration>',
      'kill the command and all processes that it started after this long, and exit with 124 (default: no limit)',
      duration,
    )
    .option('-i, --stdin', 'pass standard input to the command, whose input is otherwise empty');
}

export function execOptions({ user, cwd, env, timeout, stdin }: ExecFlags): ExecOptions {
  return {
    user,
    cwd,
    env,
    timeoutMs: timeout,
    stdin: stdin ? process.stdin : undefined,
    stdout: process.stdout,
    stderr: process.stderr,
  };
}

export function withRecipeFlags(command: Command): Command {
  return command
    .option(
      '--platform <platform>',
      "the platform to build for, such as linux-docker or linux-qemu (default: the recipe's)",
    )
    .option('--distro <name>', "replace the recipe's base with this distribution's cloud image: ubuntu or fedora")
    .option('--iso <file>', "install Windows from this ISO file or URL (default: the recipe's)")
    .option('--winarena-apps', 'also install the apps of the Windows Agent Arena benchmark in a Windows image')
    .option('--ipsw <file>', "install macOS from this restore image, a file or URL (default: the recipe's)")
    .option(
      '--version <version>',
      "the version of macOS or Android to install, such as tahoe or 14 (default: the recipe's)",
    )
    .option('--var <name=value>', 'set a variable that the recipe declares (repeatable)', addPair);
}

export function recipeOptions(flags: RecipeFlags): LoadOptions {
  const { platform, distro, var: vars, iso, ipsw, version, winarenaApps } = flags;
  return { platform, distro, vars, iso, ipsw, version, winarenaApps };
}

export function withBuildFlags(command: Command): Command {
  return withSecretFlag(withKvmFlag(withRecipeFlags(command)))
    .option('--name <name>', "the name of the image (default: the recipe's name)")
    .option('--download-iso', "download Microsoft's evaluation ISO of Windows (about 7 GB) and install from it")
    .option('--accept-licenses', "accept the licences of Google's Android SDK without a prompt")
    .option('--lock <file>', 'the lock file to use (default: NAME.lock.json next to NAME.yaml)');
}

export async function buildOptions(flags: BuildFlags, signal: AbortSignal): Promise<CreateOptions> {
  const { name, lock, kvm, secret, downloadIso, acceptLicenses } = flags;
  return {
    ...recipeOptions(flags),
    name,
    lockFile: lock,
    emulate: !kvm,
    secrets: await readSecrets(secret),
    downloadIso,
    acceptLicence: async (...licence) => acceptLicenses || askForLicence(...licence, signal),
  };
}

export function withSecretFlag(command: Command): Command {
  return command.option(
    '--secret <name[=file]>',
    'give build steps a secret, read from the environment variable NAME or from FILE (repeatable)',
    addText,
  );
}

export function withConnectFlags(command: Command): Command {
  return command
    .option(
      '--plain-http',
      'connect to the registry over HTTP instead of HTTPS; a registry on localhost does not require this',
    )
    .option('--ca-file <file>', 'also trust the CA certificate in this PEM file when connecting to the registry');
}

export function size(text: string): number {
  return parseSize(text) ?? refuse('Give a size with its unit, such as 512M or 8G.');
}

export function sizeOrZero(text: string): number {
  return text.trim() === '0' ? 0 : size(text);
}

export function wholeNumber(text: string): number {
  return /^\d+$/.test(text.trim()) ? Number(text) : refuse('Give a whole number.');
}

export function addText(text: string, earlier: string[] = []): string[] {
  return [...earlier, text];
}

export function duration(text: string): number {
  return parseDuration(text) || refuse('Give a duration above zero, such as 90s, 10m or 2h.');
}

export function age(text: string): number {
  return parseDuration(text) ?? refuse('Give a duration, such as 12h or 7d.');
}

export function addPair(text: string, earlier: Record<string, string> = {}): Record<string, string> {
  const equals = text.indexOf('=');
  return equals > 0 ? { ...earlier, [text.slice(0, equals)]: text.slice(equals + 1) } : refuse('Give NAME=VALUE.');
}

function addPort(text: string, earlier: PortRequest[] = []): PortRequest[] {
  const [, guest, host] =
    /^(\d+)(?::(\d+))?$/.exec(text) ?? refuse('Give GUEST or GUEST:HOST, such as 8080 or 8080:18080.');
  return [...earlier, { guest: Number(guest), host: host === undefined ? undefined : Number(host) }];
}

function refuse(advice: string): never {
  throw new InvalidArgumentError(advice);
}

export function connectOptions({ plainHttp, caFile }: ConnectOptions, call: CallOptions): ConnectOptions {
  return { plainHttp, caFile, ...call };
}
