import { expect, it } from 'vitest';
import { soak } from '../soak/kills.js';

it('outlasts one kill of each command; `npm run soak` does many', async () => {
  expect(await soak({ name: 'kills', engine: 'podman', rounds: 1, seed: 1 })).toBe(8);
});
