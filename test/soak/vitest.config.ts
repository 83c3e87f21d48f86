import { defineConfig } from 'vitest/config';

export default defineConfig({
  oxc: { target: 'es2022' },
  test: {
    include: ['test/soak/*.soak.ts'],
    globalSetup: 'test/support/global-setup.ts',
    disableConsoleIntercept: true,
    testTimeout: 7_200_000,
    hookTimeout: 1_800_000,
  },
});
