import { defineConfig } from 'vitest/config';

export default defineConfig({
  oxc: { target: 'es2022' },
  test: {
    include: ['test/cluster/*.cluster.ts'],
    globalSetup: 'test/cluster/global-setup.ts',
    // Each file ends by finding the namespace empty.
    fileParallelism: false,
    reporters: 'verbose',
    testTimeout: 1_200_000,
    hookTimeout: 1_200_000,
    expect: { poll: { timeout: 120_000, interval: 250 } },
  },
});
