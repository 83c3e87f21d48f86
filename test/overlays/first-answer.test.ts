import { expect, it } from 'vitest';
import { within } from '../../host/waiting.js';
import { waitForAgent } from '../../overlays/qemu/first-answer.js';

// QEMU cannot be made to lose an interrupt on request. The line is from a boot in which it did.
const stalled = {
  vm: { logs: async () => '[   25.225921] rcu: INFO: rcu_preempt detected stalls on CPUs/tasks:' },
  agent: { wake: (deadline) => within({ what: 'the guest', ...deadline }, new Promise(() => {})) },
};

it('gives up on a boot that has stalled', async () => {
  expect(await waitForAgent(stalled, { timeoutMs: 15_000 }, { giveUpOnStall: true })).toBe(false);
});

it('waits out the last attempt, and fails with the log', async () => {
  const waiting = waitForAgent(stalled, { timeoutMs: 1200 }, { giveUpOnStall: false });
  await expect(waiting).rejects.toMatchObject({ code: 'timeout', output: expect.stringContaining('detected stalls') });
});
