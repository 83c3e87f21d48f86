import { expect, test } from 'vitest';
import { GiB } from '../../host/units.js';
import { BASE, load, mistakesIn } from './scratch.js';

test('lists append and the including file wins the rest', async () => {
  const recipe = await load(
    `${BASE}include: a.yaml
resources: { cpus: 4, memory: }
display: { depth: 16 }
ready: mine
ports: [80, 22]
warm: w2
test: t2`,
    {
      'a.yaml': `description: not inherited
user: theirs
resources: { cpus: 1, memory: 1G }
display: { size: 800x600, depth: 24 }
ready: theirs
ports: [22]
warm: w1
test: t1`,
    },
  );
  expect(recipe).toStrictEqual({
    name: 'r',
    from: { image: 'base' },
    user: 'theirs',
    resources: { cpus: 4, memory: GiB },
    display: { width: 800, height: 600, depth: 16 },
    ready: 'mine',
    ports: [22, 80],
    steps: [],
    warm: ['w1', 'w2'],
    test: ['t1', 't2'],
  });
});

test('fragments nest, run first and apply once', async () => {
  const { steps } = await load(`${BASE}steps: [run: root]\ninclude: [sub/a.yaml, b.yaml, ./b.yaml, empty.yaml]`, {
    'sub/a.yaml': 'include: ../shared.yaml\nsteps: [run: a]',
    'b.yaml': 'include: shared.yaml\nsteps: [run: b]',
    'shared.yaml': 'steps: [run: shared]',
    'empty.yaml': '# Nothing yet.\n',
  });
  expect(steps.map(({ name }) => name)).toEqual(['run: shared', 'run: a', 'run: b', 'run: root']);
});

test('a built-in fragment wins over a file of its name', async () => {
  expect((await load(`${BASE}include: xfce`, { xfce: 'ready: mine' })).ready).toBe('desktop-ready');
  expect((await load(`${BASE}include: ./xfce`, { xfce: 'ready: mine' })).ready).toBe('mine');
});

test('a cycle shows its chain', async () => {
  const files = { 'a.yaml': 'include: b.yaml', 'b.yaml': 'include: [a.yaml]' };
  expect(await mistakesIn(`${BASE}include: a.yaml`, files)).toEqual([
    'b.yaml:1:11: include[0]: includes form a cycle: r.yaml -> a.yaml -> b.yaml -> a.yaml',
  ]);
});

test('says what is wrong with each include', async () => {
  const files = { 'tools.yaml': '', 'full.yaml': BASE, 'sub/x': '' };
  expect(await mistakesIn(`${BASE}include: [xcfe, tools, linux-qemu, sub, full.yaml]`, files)).toEqual([
    'r.yaml:2:11: include[0]: "xcfe" is neither a built-in fragment nor a file; did you mean "xfce"?',
    'r.yaml:2:17: include[1]: "tools" is neither a built-in fragment nor a file; did you mean "tools.yaml"?',
    'r.yaml:2:24: include[2]: "linux-qemu" is a recipe, not a fragment; build on it with "from: { image: linux-qemu }"',
    'r.yaml:2:36: include[3]: "sub" is a folder, not a fragment',
    'full.yaml:1:1: from: only a recipe has this key, not an included fragment',
  ]);
});

test('depth and count are limited', async () => {
  const chain = Object.fromEntries(Array.from({ length: 20 }, (_, n) => [`f${n}`, `include: f${n + 1}`]));
  expect(await mistakesIn(`${BASE}include: f1`, chain)).toEqual([
    'f16:1:10: include: includes nest more than 16 levels deep',
  ]);

  const names = Array.from({ length: 100 }, (_, n) => `f${n}`);
  const many = { ...Object.fromEntries(names.map((name) => [name, ''])), extra: '' };
  const recipe = `${BASE}include:\n${names.map((name) => `  - ${name}\n`).join('')}`;
  await load(recipe, many);
  const tooMany = 'a recipe may include at most 100 fragments';
  expect(await mistakesIn(`${recipe}  - extra`, many)).toEqual([`r.yaml:103:5: include[100]: ${tooMany}`]);
  expect(await mistakesIn(recipe, { ...many, f0: 'include: extra' })).toEqual([
    `r.yaml:102:5: include[99]: ${tooMany}`,
  ]);
});

test('a fragment that is turned off is not read, and a bad condition is named', async () => {
  const including = (condition) => `${BASE}include: [{ fragment: missing.yaml, if: ${condition} }]`;
  expect((await load(including('no'))).steps).toEqual([]);
  expect(await mistakesIn(including('yes'))).toEqual([expect.stringContaining('missing.yaml')]);
  expect(await mistakesIn(including('perhaps'))).toEqual([expect.stringContaining('true or false')]);
});
