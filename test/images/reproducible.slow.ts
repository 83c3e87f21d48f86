import { expect, it } from 'vitest';
import { openLoneStore } from '../support/system.js';
import { buildElsewhere, buildFirst } from './elsewhere.js';

it.each([
  ['linux-docker', 'podman'],
  ['linux-qemu', 'docker'],
])('gives the %s desktop the same digest elsewhere, on %s', async (image, engine) => {
  const first = await buildFirst(image);
  const store = await openLoneStore(`elsewhere ${engine}`, { engine });
  const expected = { digest: first.digest, outcomes: new Set(['done']) };
  expect(await buildElsewhere(store, image, first, '--no-cache')).toMatchObject(expected);
});
