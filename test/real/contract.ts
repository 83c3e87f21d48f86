import { randomBytes } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { PNG } from 'pngjs';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import type { Overlay } from '../../index.js';
import { scratch } from '../support/files.js';
import { must } from '../support/http.js';

const posix = (...lines) => lines.map((line) => ['sh', '-c', line]);
const powershell = (...lines) => lines.map((line) => ['powershell.exe', '-NoProfile', '-Command', line]);
const commands = ([outputs, copyInput, tree, count, clock]) => ({ outputs, copyInput, tree, count, clock });

const POSIX = commands(
  posix(
    'printf %s "$TEXT"; printf err >&2; exit 42',
    'cat',
    'sleep 7311 & sleep 7311',
    "ps -A -o args | grep -c '^sleep 731[1]'",
    'date +%s',
  ),
);

const WINDOWS = commands(
  powershell(
    '$b = [Text.Encoding]::UTF8.GetBytes($env:TEXT); [Console]::OpenStandardOutput().Write($b, 0, $b.Length); [Console]::Error.Write("err"); exit 42',
    '[Console]::OpenStandardInput().CopyTo([Console]::OpenStandardOutput())',
    'ping.exe -n 7311 127.0.0.1',
    '@(Get-Process ping -ErrorAction SilentlyContinue).Count',
    '[DateTimeOffset]::UtcNow.ToUnixTimeSeconds()',
  ),
);

/**
 * What a driver must do on any operating system, with one overlay at a time beside a second, as a Mac allows.
 * `npm run test:real` runs it on the real system, and each platform's own tests run it on their stand-in.
 */
export function portableContract(gilt, image, { isWindows = false, options = {} } = {}) {
  describe(`the driver contract, on ${image}`, () => {
    const run = isWindows ? WINDOWS : POSIX;
    const start = (name = image, more = {}) =>
      gilt.overlays.start(name, { ...options, ...more, serve: true, ephemeral: true });
    const hasFile = async (from) =>
      (await must((await from.info()).api_url, 'file_exists', { path: 'gilt é/a b' })).exists;
    const content = randomBytes(1_500_000);
    let overlay: Overlay;

    beforeAll(async () => {
      overlay = await start();
    });
    afterAll(() => overlay?.[Symbol.asyncDispose]());

    it('gives a command its variables, and returns its outputs and exit code', async () => {
      const TEXT = `é 漢 "a" 'b' $c %d%`;
      const { exitCode, stdout, stderr } = await overlay.exec(run.outputs, { env: { TEXT } });
      expect([exitCode, `${stdout}`, `${stderr}`]).toEqual([42, TEXT, 'err']);
      expect((await overlay.exec(['no-such-program'])).exitCode).toBe(127);
    });

    it('carries binary input and output', async () => {
      expect((await overlay.exec(run.copyInput, { stdin: content })).stdout.equals(content)).toBe(true);
    });

    it('kills all that a command started at its timeout', async () => {
      const count = async () => Number((await overlay.exec(run.count)).stdout);
      const stop = new AbortController();
      const running = overlay.exec(run.tree, { signal: stop.signal });
      await expect.poll(count).toBeGreaterThan(0);
      stop.abort(new Error('enough'));
      await expect(running).rejects.toThrow('enough');
      expect(await overlay.exec(run.tree, { timeoutMs: 3000 })).toMatchObject({ exitCode: 124, timedOut: true });
      expect(await count()).toBe(0);
    });

    it('shows its screen in the size that the image has, and takes a click', async () => {
      const { width, height } = PNG.sync.read(await overlay.screenshot());
      expect((await gilt.images.info(image)).display).toMatchObject({ width, height });
      await must((await overlay.info()).api_url, 'left_click', { x: 100, y: 100 });
    });

    it('copies a folder in and out, which a second overlay does not see', async () => {
      const host = scratch({ 'gilt é/a b': content });
      await overlay.upload(join(host, 'gilt é'), './');
      await overlay.download('gilt é', join(host, 'back'));
      expect((await readFile(join(host, 'back/a b'))).equals(content)).toBe(true);
      await using other = await start();
      expect(await hasFile(other)).toBe(false);
    });

    it('commits its disk and goes on, and then resets to the golden with the right clock', async () => {
      const name = `${image}-contract`;
      await overlay.commit(name);
      try {
        expect(await hasFile(overlay)).toBe(true);
        await using child = await start(name, { cold: true });
        expect(await hasFile(child)).toBe(true);
      } finally {
        await gilt.images.delete(name);
      }
      await overlay.reset();
      expect(await hasFile(overlay)).toBe(false);
      const before = Date.now() / 1000;
      const clock = Number((await overlay.exec(run.clock)).stdout);
      expect([clock > before - 3, clock < Date.now() / 1000 + 3]).toEqual([true, true]);
    });
  });
}
