import { join } from 'node:path';
import { expect, it } from 'vitest';
import { scratch } from '../support/files.js';
import { lendHello } from '../support/lending.js';
import { jsonOf, openStore, recipeFile, recorder } from '../support/system.js';

it("grants a recipe's allow only where it was built, through a clone, a commit and a child", async () => {
  const [author, teammate] = [await openStore({ name: 'allow' }), await openStore({ name: 'allow elsewhere' })];
  await lendHello(author, 'box');
  const allowOf = async ({ gilt }, image, options) => {
    await using overlay = await gilt.overlays.start(image, options);
    await overlay.commit('committed');
    return (await overlay.info()).allow;
  };
  const child = (base) => recipeFile(`{ name: child, from: { image: ${base} }, allow: 10.2.0.1 }`);
  const recipe = recipeFile(
    '{ name: open, from: { image: box }, allow: [10.1.0.0/16:443], test: "! grep eth0 /proc/net/dev" }',
  );
  await jsonOf(author, ['image', 'create', recipe, '--network', 'none']);
  await author.gilt.images.clone('open', 'twin');
  expect(await allowOf(author, 'twin', { allow: ['10.3.0.1'] })).toEqual(['10.1.0.0/16:443', '10.3.0.1']);
  await author.gilt.images.create(child('committed'), { warm: false });
  expect(await allowOf(author, 'child')).toEqual(['10.1.0.0/16:443', '10.2.0.1']);
  await expect(author.gilt.overlays.start('open', { network: 'none', allow: ['10.3.0.1'] })).rejects.toMatchObject({
    code: 'usage',
  });

  const archive = join(scratch(), 'open.tar');
  await author.gilt.images.export('open', archive);
  await teammate.gilt.images.import(archive, { name: 'open' });
  const seen = recorder();
  expect([await allowOf(teammate, 'open', seen), seen.notices]).toEqual([
    undefined,
    [expect.stringContaining('--allow 10.1.0.0/16:443')],
  ]);
  await teammate.gilt.images.create(child('committed'), { warm: false });
  expect(await allowOf(teammate, 'child')).toEqual(['10.2.0.1']);
});
