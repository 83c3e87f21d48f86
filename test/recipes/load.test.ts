import { join } from 'node:path';
import { afterEach, describe, expect, test, vi } from 'vitest';
import { GiB, MiB } from '../../host/units.js';
import { loadRecipe } from '../../platforms/fit.js';
import { BASE, load, scratchFolder } from './scratch.js';

const fixture = (name: string) => join(import.meta.dirname, 'fixtures', name);

afterEach(() => {
  vi.unstubAllEnvs();
});

test('loads a recipe that starts from Debian', async () => {
  expect(await loadRecipe(fixture('hello.yaml'))).toStrictEqual({
    name: 'hello',
    platform: 'linux-docker',
    from: { debian: 'trixie' },
    resources: { memory: 512 * MiB, cpus: 1 },
    ports: [],
    steps: [
      { name: 'packages: jq', kind: 'packages', packages: ['jq'] },
      { name: 'write: /etc/greeting', kind: 'write', path: '/etc/greeting', content: 'hello', mode: 0o644 },
      {
        name: 'run: mkdir -p /srv/task && echo pristine > /srv/task/state',
        kind: 'run',
        script: 'mkdir -p /srv/task && echo pristine > /srv/task/state',
      },
      { name: 'env: TASK_HOME', kind: 'env', variables: { TASK_HOME: '/srv/task' } },
    ],
    warm: [],
    test: ['jq --version'],
  });
});

test('loads a recipe that starts from a golden', async () => {
  const to = '/srv/task/notes.txt';
  expect(await loadRecipe(fixture('editor.yaml'))).toStrictEqual({
    name: 'editor',
    description: "A text editor with the task's notes open",
    from: { image: 'linux-qemu' },
    resources: {},
    display: { width: 1280, height: 800 },
    ports: [],
    steps: [
      { name: 'packages: mousepad', kind: 'packages', packages: ['mousepad'] },
      { name: `copy: ${to}`, kind: 'copy', from: fixture('notes.txt'), to, mode: 0o666 },
    ],
    warm: [
      `setsid -f mousepad ${to} >/dev/null 2>&1`,
      'until xdotool search --onlyvisible --name notes.txt; do sleep 0.5; done',
    ],
    test: [`grep -q Quarterly ${to}`],
  });
});

describe('the source', () => {
  test('gives the default name, and may start with ~', async () => {
    vi.stubEnv('HOME', scratchFolder({ 'office.v2.yml': BASE }));
    expect((await loadRecipe('~/office.v2.yml')).name).toBe('office.v2');
  });

  test('needs a name when its own will not do', async () => {
    const folder = scratchFolder({ 'my café.yaml': BASE, 'my other.yaml': `name: other\n${BASE}` });
    await expect(loadRecipe(join(folder, 'my café.yaml'))).rejects.toThrow(`:1:1: name: the file's name, "my café",`);
    expect((await loadRecipe(join(folder, 'my other.yaml'))).name).toBe('other');
  });

  test('is a built-in before it is a file', async () => {
    const previous = process.cwd();
    process.chdir(scratchFolder({ 'linux-docker': `description: mine\n${BASE}` }));
    try {
      expect((await loadRecipe('linux-docker')).platform).toBe('linux-docker');
      expect((await loadRecipe('./linux-docker')).description).toBe('mine');
    } finally {
      process.chdir(previous);
    }
  });

  test.each([
    ['linux-qmeu', '"linux-qmeu" is neither a built-in recipe nor a file; did you mean "linux-qemu"?'],
    [
      fixture('helo.yaml'),
      `"${fixture('helo.yaml')}" is neither a built-in recipe nor a file; did you mean "${fixture('hello.yaml')}"?`,
    ],
    [fixture(''), `"${fixture('')}" is a folder, not a recipe`],
  ])('is refused with the built-in names: %#', async (source, message) => {
    const hint =
      'Give the path of a YAML file, or a built-in recipe: android-qemu, kubernetes-worker, linux-docker, linux-qemu, macos-lume, osworld, windows-qemu.';
    await expect(loadRecipe(source)).rejects.toMatchObject({ code: 'usage', message, hint });
  });

  test('cannot be a fragment', async () => {
    await expect(loadRecipe('xfce')).rejects.toMatchObject({
      code: 'usage',
      message: '"xfce" is a fragment, not a recipe',
    });
  });
});

test('the platform option overrides or supplies the platform', async () => {
  expect((await loadRecipe(fixture('hello.yaml'), { platform: 'linux-qemu' })).platform).toBe('linux-qemu');
  expect((await load('from: { debian: sid }', {}, { platform: 'linux-qemu' })).platform).toBe('linux-qemu');
  await expect(load(BASE, {}, { platform: 'qemu' })).rejects.toMatchObject({
    code: 'usage',
    message: 'unknown platform "qemu"; did you mean "linux-qemu"?',
  });
});

test('a base may be a digest', async () => {
  const image = `sha256:${'0a'.repeat(32)}`;
  expect((await load(`from:\n  image: ${image}`)).from).toEqual({ image });
});

describe('files as people type them', () => {
  test('a byte-order mark and CRLF change nothing', async () => {
    const text = `${BASE}steps:\n  - run: |\n      one\n      two\n`;
    const recipe = await load(`\uFEFF${text.replaceAll('\n', '\r\n')}`);
    expect(recipe).toEqual(await load(text));
    expect(recipe.steps).toEqual([{ name: 'run: one …', kind: 'run', script: 'one\ntwo\n' }]);
  });

  test.each(['8G', '8GB', '8 GiB', '8g', '"8192M"'])('memory: %s', async (size) => {
    expect((await load(`${BASE}resources:\n  memory:\t${size}`)).resources).toEqual({ memory: 8 * GiB });
  });

  test('one value stands for a list of one, and a command may look like a boolean', async () => {
    const recipe = await load(`${BASE}ports: 80\nwarm: start\ntest: [true]\nready: true`);
    expect(recipe).toMatchObject({ ports: [80], warm: ['start'], test: ['true'], ready: 'true' });
  });

  test.each(['', '~', 'null'])('keys set to "%s" are unset', async (blank) => {
    const keys = ['name', 'user', 'include', 'vars', 'resources', 'ports', 'steps', 'ready', 'warm', 'test'];
    expect(await load(BASE + keys.map((key) => `${key}: ${blank}\n`).join(''))).toStrictEqual(await load(BASE));
  });

  test('an empty display asks for one, and a null one does not', async () => {
    expect((await load(`${BASE}display:`)).display).toStrictEqual({});
    expect((await load(`${BASE}display: {}`)).display).toStrictEqual({});
    expect(await load(`${BASE}display: null`)).not.toHaveProperty('display');
  });

  test('anchors and merge keys work, and x- keys are ignored', async () => {
    const { steps } = await load(`${BASE}x-slow: &slow { timeout: 2h, user: slow }
x-mine: &mine { user: me }
x-unused: \${{ vars.nowhere }}
steps:
  - { user: you, <<: *slow, run: &same a }
  - { <<: [*mine, *slow], run: *same }`);
    expect(steps).toEqual([
      { name: 'run: a', kind: 'run', script: 'a', user: 'you', timeoutMs: 7_200_000 },
      { name: 'run: a', kind: 'run', script: 'a', user: 'me', timeoutMs: 7_200_000 },
    ]);
  });
});
