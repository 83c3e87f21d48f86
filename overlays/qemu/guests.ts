import type { Duplex } from 'node:stream';
import { isForeign, type Settings, WINDOWS_CONTROL } from '../../registry/settings.js';
import { foreignGuest } from '../foreign/guest.js';
import type { GuestSystem } from '../guest-system.js';
import { LINUX } from '../linux-system.js';
import type { Machine } from '../machine.js';
import { type GuestCommand, guestScript, shell } from '../transport.js';
import { WindowsRunner } from '../windows/runner.js';
import { WINDOWS, windowsScript } from '../windows/system.js';
import { Agent } from './agent.js';
import type { Vm } from './vm.js';

export const WAKE_TIMEOUT_MS = 60_000;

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
  /** These two end when the guest is up, and when it has nothing more to do. */
  waitForBoot: Wait;
  settle: Wait;
}

type Wait = (
  running: { vm: Vm; machine: Machine },
  deadline: { timeoutMs: number; signal?: AbortSignal },
) => Promise<void>;

function waitingFor(what: string, command: () => string[]): Wait {
  return ({ machine }, deadline) => machine.mustRun(`Waiting for ${what}`, command(), { user: 'root', ...deadline });
}

const LINUX_GUEST: VmGuest = {
  system: LINUX,
  agent: (vm) => new Agent(vm),
  waitForBoot: waitingFor('the boot', () => shell(guestScript('wait-for-boot.sh'))),
  settle: waitingFor('the guest to settle', () => ['perl', '-e', guestScript('settle.pl')]),
};

const WINDOWS_GUEST: VmGuest = {
  system: WINDOWS,
  agent({ qemuAgent }, { user }) {
    const runner = new WindowsRunner(qemuAgent, user);
    return {
      run: (command) => runner.run(command),
      connect: (port) => runner.connect(port),
      wake: (deadline) => qemuAgent.call('guest-set-time', () => ({ time: Date.now() * 1e6 }), deadline),
      hangUp: () => qemuAgent.hangUp(),
    };
  },
  // Any command waits for the user to be logged in, and this one costs nothing.
  waitForBoot: waitingFor('the boot', () => WINDOWS.kill(0)),
  settle: waitingFor('the guest to settle', () => WINDOWS.script(windowsScript('settle.ps1'))),
};

export function guestOf(settings: Settings): VmGuest {
  if (isForeign(settings)) return foreignGuest(settings);
  return settings.control === WINDOWS_CONTROL ? WINDOWS_GUEST : LINUX_GUEST;
}
