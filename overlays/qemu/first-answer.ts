import { GiltError, hasCode } from '../../host/errors.js';
import { lastLines } from '../../host/output-lines.js';
import type { VmAgent } from './guests.js';
import type { Vm } from './vm.js';

/** Under TCG with several processors, QEMU 7.2 now and then loses an interrupt early in a boot. Linux then says this. */
const STALL = /rcu_\w+ detected stalls/;
const CHECK_MS = 1000;

/** Waits for a booting guest's agent. Returns false when it gave up on a guest that has stalled. */
export async function waitForAgent(
  { vm, agent }: { vm: Pick<Vm, 'logs'>; agent: Pick<VmAgent, 'wake'> },
  { timeoutMs, signal }: { timeoutMs: number; signal?: AbortSignal },
  { giveUpOnStall }: { giveUpOnStall: boolean },
): Promise<boolean> {
  const stalled = new AbortController();
  const check = async (): Promise<void> => {
    if (giveUpOnStall && STALL.test(await vm.logs().catch(() => ''))) stalled.abort();
  };
  const watch = setInterval(check, CHECK_MS);
  try {
    await agent.wake({ timeoutMs, signal: signal ? AbortSignal.any([signal, stalled.signal]) : stalled.signal });
    return true;
  } catch (error) {
    if (stalled.signal.aborted) return false;
    if (!hasCode(error, 'timeout')) throw error;
    throw new GiltError('timeout', (error as Error).message, { output: lastLines(await vm.logs()) });
  } finally {
    clearInterval(watch);
  }
}
