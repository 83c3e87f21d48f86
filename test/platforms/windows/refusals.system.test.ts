import { expect, it } from 'vitest';
import { scratch } from '../../support/files.js';
import { openStore } from '../../support/system.js';

const store = await openStore({ name: 'windows refusals' });

it('wants to be told before it downloads Windows, and says first what the host lacks', async () => {
  expect(await store.cli(['image', 'create', 'windows-qemu', '--winarena-apps'])).toMatchObject({
    exitCode: 2,
    stderr: expect.stringContaining('Pass --download-iso'),
  });
  const bare = await store.cli(['image', 'create', 'windows-qemu', '--download-iso'], {
    env: { ...store.env, PATH: scratch() },
  });
  expect([bare.exitCode, bare.stderr]).toEqual([1, expect.stringContaining('gilt needs qemu-system-x86_64')]);
});
