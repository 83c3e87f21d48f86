import { readFile } from 'node:fs/promises';
import { expect, test } from 'vitest';
import { packageFile } from '../../host/package-files.js';
import { builtinText, isBuiltinRecipe, listBuiltins } from '../../recipes/builtins.js';
import { loadRecipe } from '../../recipes/load.js';

test('lists recipes, then fragments, each with a description', async () => {
  const description = expect.stringMatching(/^.+$/);
  expect(await listBuiltins()).toEqual([
    { name: 'linux-docker', kind: 'recipe', description },
    { name: 'linux-qemu', kind: 'recipe', description },
    { name: 'xfce', kind: 'fragment', description },
  ]);
});

test.each(['linux-docker', 'linux-qemu'])('%s loads', async (name) => {
  expect(await isBuiltinRecipe(name)).toBe(true);
  expect(await loadRecipe(name)).toMatchObject({ name, platform: name });
});

test.each(['xfce', 'fragments/xfce', 'linux-qemu.yaml', ''])('%j is not a built-in recipe', async (name) => {
  expect(await isBuiltinRecipe(name)).toBe(false);
});

test('gives the text of a built-in, or a suggestion', async () => {
  expect(await builtinText('xfce')).toBe(await readFile(packageFile('recipes/library/fragments/xfce.yaml'), 'utf8'));
  await expect(builtinText('xfce4')).rejects.toMatchObject({
    code: 'not-found',
    message: 'no built-in recipe or fragment is named "xfce4"; did you mean "xfce"?',
  });
});
