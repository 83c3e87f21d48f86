import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { chmod, cp, mkdir, readdir, readFile, symlink, writeFile } from 'node:fs/promises';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { PassThrough } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { execa } from 'execa';
import { expect, it, onTestFinished, vi } from 'vitest';
import { ifExists } from '../../../host/files.js';
import { packageFile } from '../../../host/package-files.js';
import { download } from '../../../machine/files/download.js';
import { upload } from '../../../machine/files/upload.js';
import { Machine } from '../../../machine/machine.js';
import { WINDOWS_DIALECT } from '../../../platforms/windows/builder.js';
import { GILT_FOLDER } from '../../../platforms/windows/channel.js';
import { WindowsRunner } from '../../../platforms/windows/runner.js';
import { WINDOWS } from '../../../platforms/windows/system.js';
import { scratch } from '../../support/files.js';
import { POWERSHELL } from './media.js';

vi.setConfig({ testTimeout: 180_000 });

const TASKKILL = 'children=$(pgrep -P "$4"); kill -KILL "$4"; for c in $children; do taskkill.exe /T /F /PID $c; done';

/** The real runner in this host's PowerShell. Its files come and go directly: install.slow.ts has QEMU's agent. */
async function openRunner(programs = {}) {
  const shims = { 'powershell.exe': `exec '${POWERSHELL}' "$@"`, 'taskkill.exe': TASKKILL, ...programs };
  const root = scratch(
    Object.fromEntries(Object.entries(shims).map(([name, body]) => [`bin/${name}`, `#!/bin/sh\n${body}`])),
  );
  const [folder, home] = [join(root, 'gilt'), join(root, 'home')];
  for (const name of Object.keys(shims)) await chmod(join(root, 'bin', name), 0o755);
  await cp(packageFile('guest/windows/resident'), folder, { recursive: true });
  for (const path of [join(folder, 'spool'), home]) await mkdir(path);

  const env = { HOME: home, PATH: `${root}/bin:${process.env.PATH}`, POWERSHELL_TELEMETRY_OPTOUT: '1' };
  const launch = () =>
    execa(POWERSHELL, ['-NoProfile', '-File', join(folder, 'runner.ps1')], {
      env,
      reject: false,
      stdio: 'ignore',
      detached: true,
    });
  let child = launch();
  const end = async () => {
    await execa('kill', ['-KILL', '--', `-${child.pid}`], { reject: false });
    await child;
  };
  onTestFinished(end);
  const local = (path) => path.replace(GILT_FOLDER, folder);
  const agent = {
    readFile: (path) => ifExists(readFile(local(path))),
    writeFile: (path, content) => writeFile(local(path), content),
    start: async () => {
      if (child.signalCode) child = launch();
    },
  };
  const runner = new WindowsRunner(agent, 'user');
  const machine = new Machine(runner, { user: 'user', env: { FROM_IMAGE: 'yes' } }, WINDOWS);
  const text = async (argv, options) => `${(await machine.exec(argv, options)).stdout}`;
  return { machine, text, home, end, spool: () => readdir(join(folder, 'spool')) };
}

it('runs programs with their arguments, variables, input and outputs, and leaves no message behind', async () => {
  const { machine, text, home, spool } = await openRunner();
  const texts = ['two words', '', '"', 'a\\', 'a b\\', 'a\\"b\\\\"', '$HOME %PATH% &', 'a\nb', 'é 漢'];
  expect((await text(['printf', '%s\\0', ...texts])).split('\0')).toEqual([...texts, '']);
  expect(
    await machine.exec(['sh', '-c', 'echo $FROM_IMAGE $ODD $PWD; echo err >&2; exit 42'], { env: { ODD: 'é"' } }),
  ).toEqual({
    exitCode: 42,
    timedOut: false,
    stdout: Buffer.from(`yes é" ${home}\n`),
    stderr: Buffer.from('err\n'),
  });
  const stdin = randomBytes(5_000_000);
  expect((await machine.exec(['cat'], { stdin })).stdout.equals(stdin)).toBe(true);
  expect((await machine.exec(['head', '-c', '5'], { stdin })).stdout).toEqual(stdin.subarray(0, 5));
  expect(await text(['sh', '-c', 'cat; sleep 100 & echo returns'])).toBe('returns\n');
  expect(await machine.exec(['nothing'])).toMatchObject({ exitCode: 127, stderr: Buffer.from('nothing: not found\n') });
  expect(await text(['printenv', 'NO_PROXY'], { env: { no_proxy: 'a', NO_PROXY: 'b' } })).toBe('b\n');
  await expect(machine.exec(['true'], { user: 'other' })).rejects.toThrow('runs as the logged-in user');
  await expect.poll(spool, { timeout: 10_000 }).toEqual([]);
});

it('starts a program or a script in a folder', async () => {
  const { machine } = await openRunner();
  const cwd = scratch({ 'a.txt': 'inside' });
  const result = await machine.exec(['sh', '-c', 'cat a.txt -; echo "$0"; exit 3', 'a "b"'], { cwd, stdin: ' input ' });
  expect([result.exitCode, `${result.stdout}`]).toEqual([3, 'inside input a "b"\n']);
  expect(`${(await machine.exec([...WINDOWS.script('Get-Content $args[0]'), 'a.txt'], { cwd })).stdout}`).toBe(
    'inside\n',
  );
  expect((await machine.exec(['true'], { cwd: '/nowhere' })).exitCode).toBe(1);
});

it('runs a script of any length, and stops it at its first error', async () => {
  const { machine, text } = await openRunner({ 'tool.cmd': 'echo ran' });
  expect(await text(WINDOWS.script(`# ${'x'.repeat(100_000)}\n'é 漢'`))).toBe('é 漢\n');
  expect(await machine.exec(WINDOWS.script("'before'; Get-Item /nothing; 'after'"))).toMatchObject({
    exitCode: 1,
    stdout: Buffer.from('before\n'),
    stderr: expect.toSatisfy((bytes) => bytes.includes('does not exist')),
  });
  expect((await machine.exec(WINDOWS.script('sh -c "exit 7"'))).exitCode).toBe(7);
  expect(await text(['tool', 'plain'])).toBe('ran\n');
  await expect(machine.exec(['tool', 'a&b'])).rejects.toThrow('is a batch file');
});

it('streams output, kills a tree at a timeout, and comes back after being ended', async () => {
  const { machine, text, end } = await openRunner();
  await text(['true']);
  const timed = await machine.exec(['sh', '-c', 'sleep 100 & echo $!; wait'], { timeoutMs: 5000 });
  expect(timed).toMatchObject({ exitCode: 124, timedOut: true });
  expect(await text(['ps', '-o', 'stat=', '-p', `${Number(timed.stdout)}`])).toMatch(/^(Z.*\n)?$/);

  const stdout = new PassThrough();
  const running = machine.exec(['sh', '-c', 'echo first; sleep 100'], { stdout });
  expect(`${(await once(stdout, 'data'))[0]}`).toBe('first\n');
  await end();
  await expect(running).rejects.toThrow('was lost');
  expect(await text(['echo', 'back'])).toBe('back\n');
});

it("connects to the guest's ports", async () => {
  const { machine } = await openRunner();
  const server = createServer({ allowHalfOpen: true }, (socket) => socket.pipe(socket)).listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address();
  const sent = randomBytes(3_000_000);
  expect((await buffer((await machine.connect(port)).end(sent))).equals(sent)).toBe(true);
  await once(server.close(), 'close');
  await expect(machine.connect(port)).rejects.toThrow('nothing listens there');
});

it('copies files and folders both ways, and serves the verbs for files', async () => {
  const { machine, text, home } = await openRunner();
  const [binary, name] = [randomBytes(1_000_001), `a b/${'漢'.repeat(60)} $x [1].bin`];
  const host = scratch({ [`in/${name}`]: binary, 'in/-empty': '' });
  await upload(machine, join(host, 'in'), '~/new/copy', {});
  expect((await readFile(join(home, 'new/copy', name))).equals(binary)).toBe(true);
  await download(machine, 'new/copy', join(host, 'out'), {});
  await download(machine, 'new/copy/-empty', host, {});
  expect((await readdir(join(host, 'out'), { recursive: true })).sort()).toEqual(['-empty', 'a b', name]);
  expect([(await readFile(join(host, 'out', name))).equals(binary), await readdir(host)]).toEqual([
    true,
    ['-empty', 'in', 'out'],
  ]);
  await expect(download(machine, 'nothing', host, {})).rejects.toMatchObject({
    output: expect.stringContaining('does not exist'),
  });
  await symlink('/etc', join(host, 'in/link'));
  await expect(upload(machine, join(host, 'in'), '.', {})).rejects.toThrow('it is a link');

  const verb = (...[name, ...args]) => text(WINDOWS.command(name, args), { stdin: '0123' });
  for (const name of ['write', 'append']) await verb(name, '-f');
  const answers = [verb('read', '-f', '2', ''), verb('read', '-f', '3', '2'), verb('size', '-f'), verb('list', 'new')];
  expect(await Promise.all(answers)).toEqual(['230123', '30', '8', 'copy\0']);
  await verb('delete-file', '-f');
  expect(await verb('is-file', '-f')).toBe('');
});

it('installs packages one by one, and fails with the first that does', async () => {
  const { machine } = await openRunner({ winget: 'echo "$@"', choco: 'echo "$@"; [ $2 != broken ]' });
  const step = {
    kind: 'packages',
    name: '',
    packages: [],
    winget: ['7zip.7zip=24.09'],
    choco: ['git', 'broken', 'never'],
  };
  const { exitCode, stdout, stderr } = await machine.exec(
    WINDOWS.script(WINDOWS_DIALECT.installPackages(step, {}).script),
  );
  expect([exitCode, `${stderr}`]).toEqual([1, 'choco could not install broken (exit code 1)\n']);
  expect(`${stdout}`.trim().split('\n')).toEqual([
    expect.stringMatching(/^install 7zip.7zip --version 24.09 --exact --silent/),
    'install git --yes --no-progress',
    'install broken --yes --no-progress',
  ]);
});
