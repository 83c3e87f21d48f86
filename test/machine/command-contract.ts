import { createHash, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { chmod, lstat, mkdir, readdir, readFile, readlink, symlink } from 'node:fs/promises';
import { join } from 'node:path';
import { PassThrough, Writable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { expect, it } from 'vitest';
import { scratch } from '../support/files.js';
import { commandLines, sh, startServer } from '../support/system.js';

/** Commands, files and connections, wherever the overlay runs. `start` gives a clean one of the `hello` fixture. */
export function commandContract(start, cli) {
  it('returns exit codes, and the two outputs apart', async () => {
    const overlay = await start();
    const result = await overlay.exec(['sh', '-c', 'echo out; echo err >&2; exit 42']);
    expect(result).toEqual({
      exitCode: 42,
      timedOut: false,
      stdout: Buffer.from('out\n'),
      stderr: Buffer.from('err\n'),
    });
    expect(await overlay.exec(['sh', '-c', 'kill -TERM $$'])).toMatchObject({
      exitCode: 143,
      stderr: Buffer.alloc(0),
    });
    expect((await overlay.exec(['/etc/greeting'])).exitCode).toBe(126);
    const missing = await overlay.exec(['no-such-program']);
    expect([missing.exitCode, missing.stderr.toString()]).toEqual([
      127,
      expect.stringContaining('no-such-program: not found'),
    ]);
  });

  it('reads and writes files, starts in a folder, and leaves a program running', async () => {
    const overlay = await start();
    await sh(overlay, "mkdir -p -- '-a $b'");
    await overlay.writeFile('-a $b/é', 'text');
    expect(await sh(overlay, 'cat é', { cwd: '~/-a $b' })).toBe('text');
    expect((await cli(['overlay', 'exec', overlay.id, '--cwd', '/srv', '--', 'pwd'])).stdout).toBe('/srv');
    expect((await overlay.exec(['true'], { cwd: '/nowhere' })).exitCode).toBe(126);
    const { pid } = await overlay.spawn(['sh', '-c', 'echo $$ $A >pid; exec sleep 7200'], {
      cwd: '-a $b',
      env: { A: 'a' },
    });
    await expect.poll(() => overlay.readFile('-a $b/pid', 'utf8').catch(String)).toBe(`${pid} a\n`);
    await sh(overlay, `kill ${pid}`);
    await expect(overlay.spawn(['no-such-program'])).rejects.toThrow('no-such-program is not installed');
    await expect(overlay.readFile('nothing')).rejects.toThrow('No such file');
  });

  it('passes arguments and variables as they are', async () => {
    const overlay = await start();
    const texts = ['two words', '', `"it's"`, '$HOME `id` $(id)', '*', 'a\nb', '\\', '--', 'é 漢', 'x'.repeat(100_000)];
    expect((await overlay.exec(['printf', '%s\\0', ...texts])).stdout.toString().split('\0')).toEqual([...texts, '']);
    const env = { ODD: `a=b "$c"\n'`, HOME: '/elsewhere', EMPTY: '' };
    expect((await overlay.exec(['printenv', '-0', ...Object.keys(env)], { env })).stdout.toString()).toBe(
      `${Object.values(env).join('\0')}\0`,
    );
  });

  it('runs as another user, with its groups and home', async () => {
    const overlay = await start();
    await sh(overlay, 'useradd --create-home --shell /bin/bash --groups audio,video tester');
    expect(await sh(overlay, 'id -Gn; echo $USER $HOME $SHELL; pwd', { user: 'tester' })).toBe(
      'tester audio video\ntester /home/tester /bin/bash\n/home/tester',
    );
    await expect(overlay.exec(['true'], { user: 'nobody-here' })).rejects.toThrow(
      'Could not run true: no user named nobody-here',
    );
  });

  it('carries binary input and output', async () => {
    const overlay = await start();
    const stdin = randomBytes(3_000_000);
    const { stdout, stderr } = await overlay.exec(['sh', '-c', 'cat >/tmp/in; cat /tmp/in; cat /tmp/in >&2'], {
      stdin,
    });
    expect([stdout.equals(stdin), stderr.equals(stdin)]).toEqual([true, true]);
    expect(await sh(overlay, 'cat; echo no input')).toBe('no input');
    for (let count = 0; count < 10; count++) {
      const unread = await overlay.exec(['head', '-c', '300000', '/dev/zero'], { stdin });
      expect([unread.exitCode, unread.stdout.length]).toEqual([0, 300_000]);
    }
  });

  it('streams 100 MB to a reader that stalls', async () => {
    const overlay = await start();
    const block = randomBytes(1_000_000);
    await sh(overlay, 'cat >/tmp/block', { stdin: block });
    const [got, wanted] = [createHash('sha256'), createHash('sha256')];
    for (let count = 0; count < 100; count++) wanted.update(block);
    let [size, mostBuffered] = [0, 0];
    const stdout = new Writable({
      write(chunk, _encoding, done) {
        got.update(chunk);
        mostBuffered = Math.max(mostBuffered, stdout.writableLength);
        // Once at the start, and once as the command ends.
        const stalls = size === 0 || (size < 99_700_000 && size + chunk.length >= 99_700_000);
        size += chunk.length;
        stalls ? setTimeout(done, 3000) : done();
      },
    });
    const { exitCode } = await overlay.exec(['sh', '-c', 'cat $(yes /tmp/block | head -n 100)'], { stdout });
    await once(stdout.end(), 'finish');
    expect([exitCode, size, got.digest('hex')]).toEqual([0, 100_000_000, wanted.digest('hex')]);
    expect(mostBuffered).toBeLessThan(4_000_000);
  });

  it('runs 8 commands at once, from one process and from eight', async () => {
    const overlay = await start();
    // Each waits for the other seven, so none can finish unless they overlap.
    const command = (round, n) => [
      'sh',
      '-c',
      `touch /tmp/${round}${n}; until [ $(ls /tmp/${round}? | wc -l) = 8 ]; do sleep 1; done; yes ${n} | head -c 1000000; echo ${n} >&2; exit ${n}`,
    ];
    const numbers = [0, 1, 2, 3, 4, 5, 6, 7];
    const fromLibrary = await Promise.all(numbers.map((n) => overlay.exec(command('a', n), { timeoutMs: 120_000 })));
    const fromCli = await Promise.all(
      numbers.map((n) =>
        cli(['overlay', 'exec', overlay.id, '--timeout', '2m', '--', ...command('b', n)], {
          stripFinalNewline: false,
        }),
      ),
    );
    for (const results of [fromLibrary, fromCli]) {
      const summary = results.map(({ exitCode, stdout, stderr }, n) => [
        exitCode,
        `${stdout}` === `${n}\n`.repeat(500_000),
        `${stderr}`,
      ]);
      expect(summary).toEqual(numbers.map((n) => [n, true, `${n}\n`]));
    }
  });

  it('kills the whole process tree at a timeout, and nothing else', async () => {
    const overlay = await start();
    await sh(overlay, 'setsid -f sleep 7010 >/dev/null 2>&1');
    const tree =
      'sleep 7011 & setsid -f sleep 7012; (env -i setsid sleep 7013 &); (ulimit -Sm unlimited; sleep 7014; :) & echo started; wait';
    const result = await overlay.exec(['sh', '-c', tree], { timeoutMs: 6000 });
    expect(result).toMatchObject({ exitCode: 124, timedOut: true, stdout: Buffer.from('started\n') });
    expect((await commandLines(overlay)).filter((line) => line.includes('sleep 701'))).toEqual(['sleep 7010']);
  });

  it('streams output as it comes, and kills a command when its signal aborts', async () => {
    const overlay = await start();
    const [stdout, controller] = [new PassThrough(), new AbortController()];
    const running = overlay.exec(['sh', '-c', 'echo first; sleep 7020'], { stdout, signal: controller.signal });
    expect(`${(await once(stdout, 'data'))[0]}`).toBe('first\n');
    controller.abort(new Error('enough'));
    await expect(running).rejects.toThrow('enough');
    expect(await commandLines(overlay)).not.toContain('sleep 7020');
  });

  it('returns when a command ends, though its children hold the output open', async () => {
    const overlay = await start();
    expect(await sh(overlay, 'sleep 7030 & echo done')).toBe('done');
    expect(await commandLines(overlay)).toContain('sleep 7030');
  });

  it('answers the next client after one was killed in the middle of a transfer', async () => {
    const overlay = await start();
    const client = cli(['overlay', 'exec', '-i', overlay.id, '--', 'cat'], {
      input: randomBytes(50_000_000),
      buffer: false,
    });
    await once(client.stdout, 'data');
    client.kill('SIGKILL');
    await client;
    expect(await sh(overlay, 'echo still here')).toBe('still here');
  });

  it('copies files and folders both ways', async () => {
    const overlay = await start();
    const binary = randomBytes(2_000_000);
    const host = scratch({ 'in/a b/é $x.bin': binary, 'in/-run': '#!/bin/sh\necho ran\n' });
    await chmod(join(host, 'in/-run'), 0o750);
    await mkdir(join(host, 'in/empty'));
    await symlink('/etc/passwd', join(host, 'in/link'));
    await overlay.upload(join(host, 'in'), '/srv/new/copy');
    await overlay.upload(join(host, 'in/-run'), '/tmp');
    await overlay.upload(join(host, 'in/-run'), '/bin/renamed');
    await overlay.upload(join(host, 'in/-run'), 'relative/');
    expect(await sh(overlay, '/tmp/-run; renamed; ~/relative/-run; stat -c %a /tmp; readlink /bin')).toBe(
      'ran\nran\nran\n1777\nusr/bin',
    );

    await overlay.download('/srv/new/copy', join(host, 'out'));
    expect((await readdir(join(host, 'out'), { recursive: true })).sort()).toEqual([
      '-run',
      'a b',
      'a b/é $x.bin',
      'empty',
      'link',
    ]);
    expect((await readFile(join(host, 'out/a b/é $x.bin'))).equals(binary)).toBe(true);
    expect((await lstat(join(host, 'out/-run'))).mode & 0o777).toBe(0o750);
    expect(await readlink(join(host, 'out/link'))).toBe('/etc/passwd');
    await overlay.download('/etc/greeting', host);
    expect(await readFile(join(host, 'greeting'), 'utf8')).toBe('hello');
    await expect(overlay.download('/nothing', join(host, 'greeting'))).rejects.toMatchObject({
      output: '/nothing does not exist',
    });
    expect((await readdir(host)).sort()).toEqual(['greeting', 'in', 'out']);
  });

  it('delivers all input to a server that ends its side first, and fails a connection that the server drops', async () => {
    const overlay = await start();
    await startServer(
      overlay,
      '127.0.0.1:7001',
      'shutdown $client, 1; sleep 1; open my $out, ">/tmp/part"; print $out $_ while sysread $client, $_, 9999; close $out; rename "/tmp/part", "/tmp/got"',
    );
    const sink = await overlay.connect(7001);
    await once(sink.end(randomBytes(5_000_000)).resume(), 'close');
    await expect.poll(() => sh(overlay, 'stat -c %s /tmp/got || true')).toBe('5000000');

    await startServer(overlay, '127.0.0.1:7002', 'sysread $client, $_, 10');
    const dropped = (await overlay.connect(7002)).resume();
    await expect(pipeline(Array(50).fill(Buffer.alloc(1_000_000)), dropped)).rejects.toThrow('closed');
    (await overlay.connect(7002)).destroy();
  });
}
