import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it, onTestFinished } from 'vitest';
import { lock, tryLock } from '../../host/locks.js';
import { OutputLines } from '../../host/output-lines.js';
import { packageFile } from '../../host/package-files.js';
import { Paths } from '../../host/paths.js';
import { identify, isRunning, kill } from '../../host/processes.js';
import { createStaging, trashAbandonedStaging } from '../../host/staging.js';
import { formatSize, parseDuration, parseSize } from '../../host/units.js';
import { scratch } from '../support/files.js';

async function startChild(script, ...args) {
  const child = spawn(process.execPath, ['-e', `${script}; console.log('up'); setTimeout(() => {}, 60_000)`, ...args], {
    cwd: packageFile(),
  });
  onTestFinished(() => void child.kill('SIGKILL'));
  await once(child.stdout, 'data');
  return child;
}

describe('locks', () => {
  it('admit one holder at a time, and leave no file', async () => {
    const folder = scratch();
    let [inside, most] = [0, 0];
    const visit = async () => {
      using _held = await lock(join(folder, 'lock'), { what: 'the lock', timeoutMs: 10_000 });
      most = Math.max(most, ++inside);
      await new Promise((resolve) => setTimeout(resolve, 2));
      inside--;
    };
    await Promise.all(Array.from({ length: 20 }, visit));
    expect([most, readdirSync(folder)]).toEqual([1, []]);
  });

  it('are freed when their holder is killed', async () => {
    const file = join(scratch(), 'lock');
    const child = await startChild("require('fs-native-extensions').tryLock(fs.openSync(process.argv[1], 'a'))", file);
    await expect(lock(file, { what: 'the lock', timeoutMs: 50 })).rejects.toThrow(
      'Timed out after 50 ms waiting for the lock',
    );
    child.kill('SIGKILL');
    await once(child, 'exit');
    using held = await tryLock(file);
    expect(held).toBeDefined();
  });
});

it('never takes a process for an earlier one with the same pid', async () => {
  const child = await startChild('');
  const identity = identify(child.pid);
  for (const stale of [
    { ...identity, started: '1' },
    { ...identity, boot: 'another' },
  ]) {
    expect(isRunning(stale)).toBe(false);
    kill(stale);
  }
  await new Promise((resolve) => setTimeout(resolve, 50));
  expect(isRunning(identity)).toBe(true);
  kill(identity);
  await once(child, 'exit');
  expect(isRunning(identity)).toBe(false);
});

it('trashes only the staging folders that nobody holds', async () => {
  const paths = new Paths({ XDG_DATA_HOME: scratch({ 'gilt/staging/abandoned/file': '' }) });
  await using staging = await createStaging(paths);
  await trashAbandonedStaging(paths);
  expect(readdirSync(paths.dataFolder('staging')).map((name) => join(paths.data, 'staging', name))).toEqual([
    staging.folder,
  ]);
  expect(readdirSync(paths.dataFolder('trash'))).toHaveLength(1);
});

it('follows the XDG variables, and ignores relative ones', () => {
  const { data, cache, state } = new Paths({
    HOME: '/home/a',
    XDG_DATA_HOME: '/big',
    XDG_CACHE_HOME: 'relative',
    XDG_STATE_HOME: '',
  });
  expect([data, cache, state]).toEqual(['/big/gilt', '/home/a/.cache/gilt', '/home/a/.local/state/gilt']);
});

it('reads sizes and durations as people write them', () => {
  expect(['8G', '8GB', '8 GiB', '8g', '8192m'].map(parseSize)).toEqual(Array(5).fill(8 * 2 ** 30));
  expect(['8', 'G', '-1G', '8 gigs', ''].map(parseSize)).toEqual(Array(5).fill(undefined));
  expect(['90', '1.5m', '2h', '250ms', 'soon'].map(parseDuration)).toEqual([90_000, 90_000, 7_200_000, 250, undefined]);
  expect([0, 1023, 1536, 2 ** 31].map(formatSize)).toEqual(['0B', '1023B', '1.5K', '2G']);
});

it('splits output into clean lines, whatever the chunks', () => {
  const lines = [];
  const output = new OutputLines((event) => lines.push(event.line));
  for (const byte of Buffer.from('café\r\n\u001b[31mred\u001b[0m\n\n10%\r20%')) output.write(Buffer.from([byte]));
  expect(output.tail()).toBe('café\nred\n10%\n20%');
  expect(lines).toEqual(['café', 'red', '10%', '20%']);
});
