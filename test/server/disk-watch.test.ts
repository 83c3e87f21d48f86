import { expect, it, vi } from 'vitest';
import { Paths } from '../../host/paths.js';
import { GiB, MiB } from '../../host/units.js';
import { DiskWatch } from '../../server/disk-watch.js';
import { scratch } from '../support/files.js';

// limits.system.test.ts has real engines. A host whose disk is nearly full cannot be had beside other tests.
vi.mock('node:fs/promises', async (original) => ({
  ...(await original()),
  statfs: async () => ({ bsize: MiB, bavail: 100, blocks: 100_000 }),
}));

it('on a nearly full host, stops a container once it grows, and not for what it wrote before', async () => {
  vi.useFakeTimers({ toFake: ['performance'] });
  const [folder, stop] = [scratch(), vi.fn()];
  const record = { id: 'a', machine: 'm', phase: 'ready', resources: { disk: 16 * GiB } };
  let written = 500 * MiB;
  const watch = new DiskWatch({
    host: { paths: new Paths({ HOME: folder }) },
    drivers: { forPlatform: () => ({ diskMeter: { home: () => folder, written: () => written, stop } }) },
    records: { machineFolder: () => folder, find: () => record, tryLock: () => ({ [Symbol.dispose]() {} }) },
  });
  const stopsAfter = async (seconds) => {
    for (let second = 0; second < seconds; second++, vi.advanceTimersByTime(1001)) await watch.check(record);
    return stop.mock.calls.length;
  };
  expect(await stopsAfter(5)).toBe(0);
  written += 100 * MiB;
  expect(await stopsAfter(1)).toBe(1);
});
