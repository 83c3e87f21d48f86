import type { Duplex } from 'node:stream';
import type { GuestSystem, Machine } from '../../machine/machine.js';
import type { GuestCommand } from '../../machine/transport.js';
import type { VmQuirks } from './command-line.js';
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
  quirks: VmQuirks;
  agent(vm: Vm): VmAgent;
  /** These two end when the guest is up, and when it has nothing more to do. */
  waitForBoot: Wait;
  settle: Wait;
}

type Wait = (
  running: { vm: Vm; machine: Machine },
  deadline: { timeoutMs: number; signal?: AbortSignal },
) => Promise<void>;

export function waitingFor(what: string, command: () => string[]): Wait {
  return ({ machine }, deadline) => machine.mustRun(`Waiting for ${what}`, command(), { user: 'root', ...deadline });
}
