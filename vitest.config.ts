import { defineConfig } from 'vitest/config';
import { BaseSequencer } from 'vitest/node';

const SYSTEM_TESTS = 'test/**/*.system.test.ts';

/** The files that boot VMs take the longest by far, so they start first. */
class SlowFirst extends BaseSequencer {
  async sort(files) {
    const isSlow = ({ moduleId }) =>
      Number(/(install|desktops|qemu|disks|snapshots|reproducible|protocol|sharing)\.(system|slow)/.test(moduleId));
    return (await super.sort(files)).sort((a, b) => isSlow(b) - isSlow(a));
  }
}

const systemProject = (name, files) => ({
  extends: true,
  test: {
    name,
    include: [files],
    globalSetup: 'test/support/global-setup.ts',
    sequence: { groupOrder: 1 },
    testTimeout: 1_800_000,
    hookTimeout: 1_800_000,
    expect: { poll: { timeout: 60_000, interval: 100 } },
  },
});

export default defineConfig({
  // Node 20 has no `await using`, so it must be compiled away.
  oxc: { target: 'es2022' },
  test: {
    // An emulated guest keeps one core busy, and the tests must fit a machine with two.
    maxWorkers: 2,
    sequence: { sequencer: SlowFirst },
    projects: [
      {
        extends: true,
        test: { name: 'unit', include: ['test/**/*.test.ts'], exclude: [SYSTEM_TESTS], testTimeout: 20_000 },
      },
      systemProject('system', SYSTEM_TESTS),
      // CI has 90 minutes, and on a slow host these would take it past them.
      systemProject('slow', 'test/**/*.slow.ts'),
    ],
  },
});
