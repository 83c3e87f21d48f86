import { chmodSync, copyFileSync, readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import { expect, it } from 'vitest';
import { packageFile } from '../../host/package-files.js';
import { findProgram } from '../../host/programs.js';
import { scratch } from '../support/files.js';

/** Runs the script on a pretended system, where only `fakes` and a few plain tools are installed. */
async function setUp(osRelease, fakes) {
  const scripts = Object.entries({ npm: '', ...fakes }).map(([name, body]) => [`bin/${name}`, `#!/bin/sh\n${body}`]);
  const script = readFileSync(packageFile('scripts/setup.sh'), 'utf8')
    .replace('/etc/os-release', './os-release')
    .replace(':/usr/sbin:/sbin', '');
  const root = scratch({ ...Object.fromEntries(scripts), 'os-release': osRelease, 'scripts/setup.sh': script });
  for (const [name] of scripts) chmodSync(join(root, name), 0o755);
  for (const tool of ['dirname', 'cut', 'xargs', 'echo', 'ls', 'find'])
    symlinkSync(findProgram(tool, process.env), join(root, 'bin', tool));
  copyFileSync(packageFile('package-lock.json'), join(root, 'package-lock.json'));
  return execa('/bin/sh', [join(root, 'scripts/setup.sh')], { env: { PATH: join(root, 'bin') }, reject: false });
}

const linux = {
  uname: 'echo Linux',
  id: 'echo 1000',
  podman: '',
  runc: '',
  slirp4netns: '',
  newuidmap: '',
  passt: '',
  perl: '',
  zstd: '',
};

it('names the missing packages on Debian, and installs them with sudo', async () => {
  const { exitCode, stderr } = await setUp('ID=debian', { ...linux, sudo: 'echo "sudo $*"' });
  expect(exitCode).toBe(0);
  expect(stderr).toContain('Installing system packages with sudo: qemu-system-x86 qemu-utils mmdebstrap');
  expect(stderr).toMatch(/^sudo env .*apt-get install .* qemu-system-x86 qemu-utils mmdebstrap/m);
});

it.each([
  [
    'ID=ubuntu\nID_LIKE=debian',
    linux,
    'sudo apt-get install qemu-system-x86 qemu-utils mmdebstrap debian-archive-keyring',
  ],
  ['ID=fedora', linux, 'sudo dnf install qemu-system-x86 qemu-img mmdebstrap debian-keyring'],
  ['', { uname: 'echo Darwin' }, 'brew install qemu && brew install --cask docker'],
])('only prints the command on another system (%#)', async (osRelease, fakes, command) => {
  const { exitCode, stderr } = await setUp(osRelease, { ...fakes, sudo: 'echo touched' });
  expect([exitCode, stderr.trim().split('\n').at(-1).trim()]).toEqual([1, command]);
  expect(stderr).not.toContain('touched');
});
