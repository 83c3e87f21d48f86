import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { access, constants, stat, writeFile } from 'node:fs/promises';
import { cpus } from 'node:os';
import { dirname, join } from 'node:path';
import { readDocument, writeDocument } from '../../host/documents.js';
import { GiltError } from '../../host/errors.js';
import type { Host } from '../../host/host.js';
import { lock } from '../../host/locks.js';
import { bootId } from '../../host/processes.js';
import { requireProgram, runProgram } from '../../host/programs.js';
import { keyOf } from '../../registry/digest.js';
import { askForModels, type Models } from './models.js';

export type Accelerator = 'kvm' | 'hvf' | 'tcg';

export interface Qemu extends Models {
  program: string;
  /** The first line of `--version`, which also names the distribution's build. */
  release: string;
  /** The host's CPU. */
  processor: string;
  accelerator: Accelerator;
  /** Why the accelerator is TCG. */
  emulationReason?: string;
  /** Whether it takes `SANDBOX`, which needs Linux and a build with seccomp. */
  hasSandbox: boolean;
}

interface Verdict {
  version: 2;
  /** What the verdict was reached on. */
  subject: string;
  qemu: Qemu;
}

export interface UefiFiles {
  code: string;
  /** What each machine's variables start as. */
  vars: string;
}

/** Where Debian, Fedora and Arch keep OVMF. */
const UEFI_FILES: UefiFiles[] = [
  '/usr/share/OVMF/OVMF_CODE_4M.fd',
  '/usr/share/edk2/ovmf/OVMF_CODE.fd',
  '/usr/share/edk2/x64/OVMF_CODE.4m.fd',
].map((code) => ({ code, vars: code.replace('CODE', 'VARS') }));
/** A guest that breaks into QEMU can then neither start programs nor gain privileges. */
export const SANDBOX: string[] = [
  '-sandbox',
  'on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny',
];

const PROBE_TIMEOUT_MS = 4000;
const PROBE_EXIT_CODE = 0x21 * 2 + 1;

/** A boot sector that counts to 20 million, which hardware does in milliseconds, and then makes QEMU exit. */
const PROBE_CODE = [
  ...[0x66, 0xb9, 0x00, 0x2d, 0x31, 0x01], // mov ecx, 20000000
  ...[0x66, 0x49, 0x75, 0xfc], // again: dec ecx; jnz again
  ...[0xb0, 0x21, 0xe6, 0xf4], // mov al, 0x21; out 0xf4, al
  ...[0xf4], // hlt
];

/**
 * Finds QEMU and its best accelerator. The verdict is kept until the host reboots or QEMU changes.
 * `probesAgain` doubts a verdict of TCG, which a busy host or another hypervisor may have caused.
 */
export async function findQemu(host: Host, { probesAgain = false } = {}): Promise<Qemu> {
  const program = requireProgram('qemu-system-x86_64', host.env);
  const { size, mtimeMs } = await stat(program);
  const obstacle = await accelerationObstacle();
  const subject = JSON.stringify([program, size, mtimeMs, bootId(), obstacle, SANDBOX]);
  // For all of the user's stores, since a probe that fails takes seconds.
  const file = join(dirname(host.paths.runtimeFolder()), `qemu-${keyOf(program).slice(0, 12)}.json`);
  const recall = async (): Promise<Qemu | undefined> => {
    const verdict = await readDocument<Verdict>(file, 2).catch(() => undefined);
    const isDoubted = probesAgain && verdict?.qemu.accelerator === 'tcg';
    return verdict?.subject === subject && !isDoubted ? verdict.qemu : undefined;
  };
  const known = await recall();
  if (known) return known;

  using _lock = await lock(`${file}.lock`, { what: 'the KVM probe', timeoutMs: 60_000 });
  const verdict: Verdict = { version: 2, subject, qemu: (await recall()) ?? (await examine(host, program, obstacle)) };
  await writeDocument(file, verdict, { durable: false });
  return verdict.qemu;
}

export function findUefiFirmware({ program }: Qemu): UefiFiles {
  const shipped = join(dirname(program), '../share/qemu');
  const qemusOwn = { code: join(shipped, 'edk2-x86_64-code.fd'), vars: join(shipped, 'edk2-i386-vars.fd') };
  const found = [...UEFI_FILES, qemusOwn].find(({ code, vars }) => existsSync(code) && existsSync(vars));
  if (found) return found;
  throw new GiltError('missing-program', 'gilt needs OVMF to boot a disk by UEFI, and found none', {
    hint: 'On Debian or Ubuntu, run: sudo apt-get install ovmf',
  });
}

/** Opening /dev/kvm proves nothing: under some hypervisors QEMU accepts it and the guest then barely moves. */
export async function guestRuns(host: Host, program: string, accelerator: Accelerator): Promise<boolean> {
  // SeaBIOS does not boot a disk smaller than one cylinder.
  const disk = Buffer.alloc(1 << 20);
  disk.set(PROBE_CODE);
  disk.writeUInt16LE(0xaa55, 510);
  const cwd = host.paths.runtimeFolder();
  await writeFile(join(cwd, 'probe.img'), disk);
  const machine = ['-accel', accelerator, '-nodefaults', '-no-user-config', '-display', 'none', '-m', '32'];
  const devices = ['-drive', 'file=probe.img,format=raw,if=virtio', '-device', 'isa-debug-exit,iobase=0xf4'];
  const probe = spawn(program, [...machine, ...devices], {
    cwd,
    stdio: 'ignore',
    timeout: PROBE_TIMEOUT_MS,
    killSignal: 'SIGKILL',
  });
  const [exitCode] = await once(probe, 'exit');
  return exitCode === PROBE_EXIT_CODE;
}

async function examine(host: Host, program: string, obstacle: string | undefined): Promise<Qemu> {
  const [release = ''] = (await runProgram('qemu-system-x86_64', ['--version'], { env: host.env })).split('\n');
  const facts = { program, release, processor: cpus()[0]?.model ?? '', hasSandbox: await takesSandbox(program) };
  const accelerator = process.platform === 'darwin' ? 'hvf' : 'kvm';
  if (!obstacle && (await guestRuns(host, program, accelerator)))
    return { ...facts, ...(await askForModels(program, accelerator)), accelerator };
  const emulationReason = obstacle ?? `a test guest did not run under ${accelerator.toUpperCase()}`;
  return { ...facts, ...(await askForModels(program, 'tcg')), accelerator: 'tcg', emulationReason };
}

async function takesSandbox(program: string): Promise<boolean> {
  const machine = ['-machine', 'none', '-nodefaults', '-no-user-config', '-display', 'none', '-monitor', 'stdio'];
  const probe = spawn(program, [...SANDBOX, ...machine], { stdio: ['pipe', 'ignore', 'ignore'], timeout: 30_000 });
  probe.stdin.on('error', () => {}).write('quit\n');
  const [exitCode] = await once(probe, 'exit');
  return exitCode === 0;
}

async function accelerationObstacle(): Promise<string | undefined> {
  if (process.arch !== 'x64') return 'this host is not amd64';
  if (process.platform === 'darwin') return undefined;
  return access('/dev/kvm', constants.R_OK | constants.W_OK).then(
    () => undefined,
    (error) =>
      error.code === 'ENOENT'
        ? 'this host has no /dev/kvm'
        : 'you have no permission to open /dev/kvm (join the kvm group)',
  );
}
