import { expect, it } from 'vitest';
import { soak } from './kills.js';

const seed = Number(process.env.GILT_SOAK_SEED ?? 1);

it(`outlasts kills on Podman and QEMU, with the seed ${seed}`, async () => {
  expect(await soak({ name: 'soak', engine: 'podman', rounds: 16, seed, withVm: true })).toBe(160);
});

it(`outlasts kills on Docker, with the seed ${seed}`, async () => {
  expect(await soak({ name: 'soak on docker', engine: 'docker', rounds: 6, seed })).toBe(48);
});
