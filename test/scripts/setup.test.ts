import { chmodSync, copyFileSync, readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import { expect, it } from 'vitest';
import { packageFile } from '../../host/package-files.js';
import { findProgram } from '../../host/programs.js';
import { scratch } from '../support/files.js';

/** Runs the script on a pretended system, where only `fakes` and a few plain tools are installed. */
async function setUp(osRelease, fakes, ...args) {
  const scripts = Object.entries({ npm: '', node: `exec ${process.execPath} "$@"`, ...fakes }).map(([name, body]) => [
    `bin/${name}`,
    `#!/bin/sh\n${body}`,
  ]);
  const script = readFileSync(packageFile('scripts/setup.sh'), 'utf8')
    .replace('/etc/os-release', './os-release')
    .replaceAll('/usr/share/keyrings', './keyrings')
    .replace(':/usr/sbin:/sbin', '');
  const root = scratch({ ...Object.fromEntries(scripts), 'os-release': osRelease, 'scripts/setup.sh': script });
  for (const [name] of scripts) chmodSync(join(root, name), 0o755);
  for (const tool of ['dirname', 'cut', 'xargs', 'echo', 'ls', 'find', 'timeout'])
    symlinkSync(findProgram(tool, process.env), join(root, 'bin', tool));
  copyFileSync(packageFile('package-lock.json'), join(root, 'package-lock.json'));
  return execa('/bin/sh', [join(root, 'scripts/setup.sh'), ...args], {
    env: { PATH: join(root, 'bin') },
    reject: false,
  });
}

const linux = {
  uname: 'echo Linux',
  id: 'echo 1000',
  podman: '',
  runc: '',
  newuidmap: '',
  perl: '',
  zstd: '',
};

const sudo = 'echo "sudo $*"';
const APT = 'sudo env DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends';

it.each([
  ['Debian', 'ID=debian', '', `${APT} qemu-system-x86 qemu-utils passt mmdebstrap debian-archive-keyring`],
  [
    'an Ubuntu that has no passt',
    'ID=ubuntu\nID_LIKE=debian',
    '[ "$2" != passt ]',
    `${APT} qemu-system-x86 qemu-utils mmdebstrap debian-archive-keyring`,
  ],
  ['Fedora', 'ID=fedora', '', 'sudo dnf install --quiet --assumeyes qemu-system-x86 qemu-img passt'],
])('names the missing packages on %s, and installs them with sudo', async (_, osRelease, aptCache, command) => {
  const { exitCode, stderr } = await setUp(osRelease, { ...linux, sudo, 'apt-cache': aptCache });
  expect(exitCode).toBe(0);
  expect(stderr).toContain('Installing system packages with sudo: qemu-system-x86 qemu-');
  expect(stderr.split('\n')).toContain(command);
});

it.each([
  ['ID=arch', { ...linux, sudo }, 'yay -S qemu-system-x86 qemu-img'],
  ['', { uname: 'echo Darwin', sudo }, 'brew install qemu && brew install --cask docker'],
  ['ID=fedora', linux, "su -c 'dnf install qemu-system-x86 qemu-img passt'"],
])('only prints the command on another system, or with no sudo (%#)', async (osRelease, fakes, command) => {
  const { exitCode, stderr } = await setUp(osRelease, fakes);
  expect([exitCode, stderr.trim().split('\n').at(-1).trim()]).toEqual([1, command]);
  expect(stderr).not.toMatch(/^sudo /m);
});

const qemu = { 'qemu-system-x86_64': '', 'qemu-img': '' };

it.each([
  ['Ubuntu with no sudo', 'ID=ubuntu\nID_LIKE=debian', {}],
  ['Ubuntu whose sudo refuses', 'ID=ubuntu\nID_LIKE=debian', { sudo: 'exit 1' }],
  ['Fedora with no sudo', 'ID=fedora', {}],
  ['Fedora whose sudo refuses', 'ID=fedora', { sudo: 'exit 1' }],
])('goes on without the optional packages on %s', async (_, osRelease, fakes) => {
  const { exitCode, stdout } = await setUp(osRelease, { ...linux, ...qemu, 'apt-cache': '', npm: 'echo $*', ...fakes });
  expect([exitCode, stdout]).toEqual([0, 'run --silent build']);
});

it('stops if sudo refuses a package that gilt needs', async () => {
  expect(await setUp('ID=fedora', { ...linux, sudo: 'exit 1' })).toMatchObject({ exitCode: 1 });
});

it.each([
  ['answers', '', 0],
  ['is out of reach', 'exit 1', 1],
])('asks for Podman or not, where Docker %s', async (_, docker, code) => {
  const { podman, runc, newuidmap, ...others } = linux;
  const { exitCode, stderr } = await setUp('ID=arch', { ...others, ...qemu, docker });
  expect([exitCode, stderr.includes('yay -S podman')]).toEqual([code, code === 1]);
});

it("turns off the servers that the tests' packages start, also where a socket unit listens", async () => {
  const calls = join(scratch(), 'calls');
  const fakes = { ...linux, sudo: `echo "$*" >>${calls}`, 'apt-cache': '' };
  await setUp('ID=ubuntu\nID_LIKE=debian', fakes, '--with-docker');
  expect(readFileSync(calls, 'utf8').match(/(?<=disable --now ).*/g)).toEqual(['docker-registry', 'ssh.socket', 'ssh']);
});

it.each([
  ['18.19.1', 1],
  ['20.9.0', 1],
  ['20.20.0', 0],
  ['100.1.0', 0],
])('holds Node %s against the oldest that gilt runs on, before it installs anything', async (version, code) => {
  const pretend = `Object.defineProperty(process.versions, 'node', { value: '${version}' })`;
  const node = `[ "$1" = -e ] && exec ${process.execPath} -e "${pretend}; $2"; echo v${version}`;
  const { exitCode, stderr } = await setUp('ID=fedora', { ...linux, sudo, node });
  const oldest = JSON.parse(readFileSync(packageFile('package.json'))).engines.node.slice('>='.length);
  expect(exitCode).toBe(code);
  expect(stderr).toMatch(
    code ? new RegExp(`^gilt needs Node ${oldest} or later, and found v${version}`) : /^Installing/,
  );
});
