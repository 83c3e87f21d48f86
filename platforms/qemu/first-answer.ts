import { type GiltError, hasCode } from '../../host/errors.js';
import { lastLines } from '../../host/output-lines.js';
import { explainTimeout } from '../../host/waiting.js';
import type { VmAgent } from './guests.js';
import type { Vm } from './vm.js';

/**
 * Under TCG with several processors, QEMU 7.2 now and then spoils a boot: it loses an interrupt, or runs code that the
 * kernel has patched since. Linux then says one of these.
 */
const MISHAP = /rcu_\w+ detected stalls|Kernel panic - not syncing: Fatal exception in interrupt/;
const CHECK_MS = 1000;

/** Waits for a booting guest's agent. Returns false when it gave up on a boot that is worth another try. */
export async function waitForAgent(
  { vm, agent }: { vm: Pick<Vm, 'logs'>; agent: Pick<VmAgent, 'wake'> },
  { timeoutMs, signal }: { timeoutMs: number; signal?: AbortSignal },
  { mayRetry }: { mayRetry: boolean },
): Promise<boolean> {
  const spoiled = new AbortController();
  const check = async (): Promise<void> => {
    if (mayRetry && MISHAP.test(await vm.logs().catch(() => ''))) spoiled.abort();
  };
  const watch = setInterval(check, CHECK_MS);
  try {
    await agent.wake({ timeoutMs, signal: signal ? AbortSignal.any([signal, spoiled.signal]) : spoiled.signal });
    return true;
  } catch (error) {
    // A panic ends QEMU between two checks.
    if (hasCode(error, 'machine-died')) await check();
    if (spoiled.signal.aborted) return false;
    return explainTimeout(async () => ({ output: lastLines(await vm.logs()) }))(error as GiltError);
  } finally {
    clearInterval(watch);
  }
}
