import fc from 'fast-check';
import { expect, test } from 'vitest';
import { GiB } from '../../host/units.js';
import { BASE, load, mistakesIn } from './scratch.js';

const use = (name: string) => `\${{ vars.${name} }}`;

test('variables fill any value', async () => {
  const recipe = await load(`${BASE}vars: { gigs: 4, tools: jq curl, mode: 0600, version: 22.10 }
resources:
  memory: \${{vars.gigs}}G
steps:
  - packages: ${use('tools')}
  - write:
      path: /v
      content: ${use('version')}
      mode: ${use('mode')}`);
  expect(recipe).toMatchObject({
    resources: { memory: 4 * GiB },
    steps: [{ packages: ['jq', 'curl'] }, { content: '22.10', mode: 0o600 }],
  });
});

test('options win over the recipe, and the recipe over its fragments', async () => {
  const files = { 'part-r.yaml': `vars: { a: f, b: f, c: f }\nready: ${use('a')}${use('b')}${use('c')}` };
  const text = `${BASE}vars: { a: r, b: r }\ninclude: part-${use('b')}.yaml\ntest: ${use('c')}`;
  expect(await load(text, files, { vars: { a: 'o' } })).toMatchObject({ ready: 'orf', test: ['f'] });
});

test('shell variables stay, and $${{ is a literal opening', async () => {
  const { ready } = await load(`${BASE}vars:\n  a: ${use('b')}\nready: echo $X \${X} $$ $${use('a')} ${use('a')}`);
  expect(ready).toBe(`echo $X \${X} $$ ${use('a')} ${use('b')}`);
});

test('a value arrives exactly as it was given', async () => {
  const piece = fc.oneof(fc.string(), fc.constantFrom(use('v'), '$&', '\n', ': ', 'null', '$${{'));
  const text = `${BASE}vars: { v: x }\nsteps:\n  - env:\n      V: ${use('v')}`;
  await fc.assert(
    fc.asyncProperty(fc.array(piece), async (pieces) => {
      const v = pieces.join('');
      expect((await load(text, {}, { vars: { v } })).steps).toMatchObject([{ variables: { V: v } }]);
    }),
  );
});

test('an override must be declared', async () => {
  await expect(load(`${BASE}vars: { greeting: hi }`, {}, { vars: { greting: 'x' } })).rejects.toMatchObject({
    code: 'usage',
    message: 'unknown variable "greting"; did you mean "greeting"?',
  });
});

test('a bad reference is one mistake, at its own position', async () => {
  const text = `${BASE}vars: { size: 1G }
resources:
  memory: ${use('sise')}
ready: |
  echo ${use('size')} $\${{
  echo ${use('constructor')} \${{ env.HOME }}`;
  expect(await mistakesIn(text)).toEqual([
    'r.yaml:4:11: resources.memory: unknown variable "sise"; did you mean "size"?',
    'r.yaml:7:8: ready: unknown variable "constructor"; the declared variables are size',
    `r.yaml:7:32: ready: expected ${use('NAME')}, found "\${{ env.HOME }}"; write $\${{ for a literal \${{`,
  ]);
});

test('a variable is not called unknown while a fragment is unreadable', async () => {
  expect(await mistakesIn(`${BASE}include: a.yaml\nready: ${use('a')}`, { 'a.yaml': 'vars:\n\ta: b' })).toEqual([
    'a.yaml:2:1: this line is indented with a tab; YAML needs spaces',
  ]);
});

test('expansion is limited', async () => {
  expect(await mistakesIn(`${BASE}ready: ${use('a').repeat(5000)}\nvars:\n  a: ${'x'.repeat(500_000)}`)).toEqual([
    'r.yaml:2:8: ready: aliases and variables expand the file past 8M',
  ]);
});
