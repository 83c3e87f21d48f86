import { expect, it } from 'vitest';
import { openStore, recipeFile } from '../support/system.js';
import { desktopContract, looksOf } from './desktop-contract.js';

desktopContract('linux-docker', 'docker');

it('draws a container at any size, and with 16 bits', async () => {
  const { gilt } = await openStore();
  await gilt.images.create(
    recipeFile('{ name: odd, from: { image: linux-docker }, display: { size: 1366x700, depth: 16 } }'),
  );
  await using overlay = await gilt.overlays.start('odd');
  expect(looksOf(await overlay.screenshot())).toEqual({ width: 1366, height: 700, hasPanel: true, hasWallpaper: true });
});
