import type { Duplex } from 'node:stream';
import { type Settings, WINDOWS_CONTROL } from '../../registry/settings.js';
import type { GuestSystem } from '../guest-system.js';
import { LINUX } from '../linux-system.js';
import { type GuestCommand, guestScript, shell } from '../transport.js';
import { WindowsRunner } from '../windows/runner.js';
import { WINDOWS, windowsScript } from '../windows/system.js';
import { Agent } from './agent.js';
import type { Vm } from './vm.js';

/** What serves gilt's requests inside a VM. */
export interface VmAgent {
  run(command: GuestCommand): Promise<number>;
  connect(port: number): Promise<Duplex>;
  /** Waits for the guest to answer, and sets its clock. */
  wake(deadline: { timeoutMs: number; signal?: AbortSignal }): Promise<void>;
  /** Resolves once this process has no connection to it. */
  hangUp(): Promise<void>;
}

/** What QEMU's driver does differently for each operating system. */
export interface VmGuest {
  system: GuestSystem;
  agent(vm: Vm, settings: Settings): VmAgent;
  /** These two are commands, which end when the guest is up, and when it has nothing more to do. */
  waitForBoot(): string[];
  settle(): string[];
}

const LINUX_GUEST: VmGuest = {
  system: LINUX,
  agent: (vm) => new Agent(vm),
  waitForBoot: () => shell(guestScript('wait-for-boot.sh')),
  settle: () => ['perl', '-e', guestScript('settle.pl')],
};

const WINDOWS_GUEST: VmGuest = {
  system: WINDOWS,
  agent: (vm, { user }) => new WindowsRunner(vm.qemuAgent, user),
  // Any command waits for the user to be logged in, and this one costs nothing.
  waitForBoot: () => WINDOWS.kill(0),
  settle: () => WINDOWS.script(windowsScript('settle.ps1')),
};

export function guestOf({ control }: Settings): VmGuest {
  return control === WINDOWS_CONTROL ? WINDOWS_GUEST : LINUX_GUEST;
}
