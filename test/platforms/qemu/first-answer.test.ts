import { expect, it } from 'vitest';
import { within } from '../../../host/waiting.js';
import { machineDied } from '../../../machine/transport.js';
import { waitForAgent } from '../../../platforms/qemu/first-answer.js';

// QEMU cannot be made to spoil a boot on request. The stall and the fatal exception are from boots in which it did.
const stalled = {
  vm: { logs: async () => '[   25.225921] rcu: INFO: rcu_preempt detected stalls on CPUs/tasks:' },
  agent: { wake: (deadline) => within({ what: 'the guest', ...deadline }, new Promise(() => {})) },
};

it('gives up on a boot that has stalled', async () => {
  expect(await waitForAgent(stalled, { timeoutMs: 15_000 }, { mayRetry: true })).toBe(false);
});

it('waits out the last attempt, and fails with the log', async () => {
  const waiting = waitForAgent(stalled, { timeoutMs: 1200 }, { mayRetry: false });
  await expect(waiting).rejects.toMatchObject({ code: 'timeout', output: expect.stringContaining('detected stalls') });
});

it.each([
  ['Fatal exception in interrupt', true, false],
  ['Fatal exception in interrupt', false, 'machine-died'],
  ['VFS: Unable to mount root fs', true, 'machine-died'],
])('after the panic "%s", with mayRetry %s, gives %s', async (cause, mayRetry, outcome) => {
  const log = `[   11.551075] Kernel panic - not syncing: ${cause}`;
  const dead = { vm: { logs: async () => log }, agent: { wake: () => Promise.reject(machineDied(log)) } };
  expect(await waitForAgent(dead, { timeoutMs: 15_000 }, { mayRetry }).catch(({ code }) => code)).toBe(outcome);
});
