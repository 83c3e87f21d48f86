import { defineConfig } from 'vitest/config';
import { BaseSequencer } from 'vitest/node';

const SYSTEM_TESTS = 'test/**/*.system.test.ts';

/** These start first, in this order. They take the longest, or build the images that the others wait for. */
const LONGEST =
  'adoption windows/install disks upgrade package qemu/driver protocol reproducible locks snapshots'.split(' ');

class LongestFirst extends BaseSequencer {
  async sort(files) {
    const rank = ({ moduleId }) => [...LONGEST, ''].findIndex((name) => moduleId.split('/test/').at(-1).includes(name));
    const isUnit = ({ project }) => Number(project.name === 'unit');
    return (await super.sort(files)).sort((a, b) => isUnit(b) - isUnit(a) || rank(a) - rank(b));
  }
}

const systemProject = (name, ...files) => ({
  extends: true,
  test: {
    name,
    include: files,
    globalSetup: 'test/support/global-setup.ts',
    setupFiles: 'test/support/show-output.ts',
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
    // An emulated guest keeps one core busy, and other tests often wait. So three files fill two cores.
    maxWorkers: 3,
    sequence: { sequencer: LongestFirst },
    projects: [
      {
        extends: true,
        test: { name: 'unit', include: ['test/**/*.test.ts'], exclude: [SYSTEM_TESTS], testTimeout: 20_000 },
      },
      systemProject('system', SYSTEM_TESTS),
      systemProject('long', 'test/**/*.long.ts'),
      systemProject('slow', 'test/**/*.slow.ts'),
      // scripts/test-versions.sh runs it with newer programs.
      systemProject(
        'versions',
        'test/versions/*.versions.ts',
        'test/host/doctor.system.test.ts',
        'test/machine/network.system.test.ts',
        'test/platforms/container/*.system.test.ts',
      ),
    ],
  },
});
