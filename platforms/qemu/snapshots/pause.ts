import { spawn } from 'node:child_process';
import type { Host } from '../../../host/host.js';
import { requireProgram } from '../../../host/programs.js';
import { poll } from '../../../host/waiting.js';
import { type VmAgent, WAKE_TIMEOUT_MS } from '../guests.js';
import type { Qmp } from '../qmp.js';
import type { Vm } from '../vm.js';

/** The machine that is being saved. */
export interface Source {
  vm: Vm;
  agent: VmAgent;
  folder: string;
  qmp: Qmp;
}

/** Lets the guest go on if its input ends with nothing in it, as when gilt is killed while the guest is stopped. */
const GUARD = `
  exit if sysread STDIN, my $byte, 1;
  require IO::Socket::UNIX;
  my $qmp = IO::Socket::UNIX->new(Peer => $ARGV[0]) or exit;
  alarm 120;
  sysread $qmp, my $greeting, 4096;
  syswrite $qmp, qq({"execute":"$_"}) and select undef, undef, undef, 0.5 for qw(qmp_capabilities migrate_cancel cont cont);`;

/** Stops the guest for `work`, and then gives it the right clock. Returns how many milliseconds it stood still. */
export async function whileStopped(
  { env }: Host,
  { vm, agent, qmp }: Source,
  work: () => Promise<void>,
): Promise<number> {
  const guard = spawn(requireProgram('perl', env), ['-e', GUARD, vm.socketPath('qmp')], {
    detached: true,
    stdio: ['pipe', 'ignore', 'ignore'],
  });
  guard.stdin.on('error', () => {});
  const stoppedAt = performance.now();
  let pausedMs: number;
  try {
    await qmp.execute('stop');
    await work();
  } finally {
    try {
      // QEMU tells of a migration's end a moment before it takes this command.
      const isSettled = async (): Promise<boolean> =>
        ((await qmp.execute('query-status')) as { status: string }).status !== 'finish-migrate';
      await poll({ what: 'QEMU to end its migration', timeoutMs: WAKE_TIMEOUT_MS }, isSettled);
      await qmp.execute('cont');
      pausedMs = performance.now() - stoppedAt;
      guard.stdin.write('\n');
    } finally {
      guard.stdin.end();
    }
    await agent.wake({ timeoutMs: WAKE_TIMEOUT_MS });
  }
  return pausedMs;
}
