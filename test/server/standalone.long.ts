import { join } from 'node:path';
import { execa } from 'execa';
import { chromium } from 'playwright-core';
import { PNG } from 'pngjs';
import { beforeAll, expect, inject, it, onTestFinished } from 'vitest';
import { packageFile } from '../../host/package-files.js';
import { findProgram } from '../../host/programs.js';
import { STANDALONE } from '../../registry/settings.js';
import { must, rawRequest } from '../support/http.js';
import { relayInto } from '../support/namespace-relay.js';
import { openStore, sh } from '../support/system.js';
import { untilWindow } from '../support/x11.js';

const TOKEN = 'a-token-that-the-user-chose';
const { gilt } = await openStore();
const docker = async (...args) => (await execa('docker', args, { env: { DOCKER_HOST: inject('docker') } })).stdout;

beforeAll(async () => {
  await gilt.images.create('linux-docker', { name: 'standalone', vars: { standalone: 'true' } });
  const archive = join(inject('root'), 'standalone.tar');
  await gilt.images.export('standalone', archive);
  await execa('skopeo', [
    'copy',
    '--insecure-policy',
    '--dest-daemon-host',
    inject('docker'),
    `oci-archive:${archive}`,
    'docker-daemon:standalone:1',
  ]);
});

/** Docker alone runs it. Returns where its two published ports can be reached. */
async function dockerRun(...flags) {
  const id = await docker(
    'run',
    '--detach',
    '-p',
    '127.0.0.1::8000',
    '-p',
    '127.0.0.1::6901',
    ...flags,
    'standalone:1',
  );
  onTestFinished(() => docker('rm', '--force', id));
  await expect.poll(() => docker('logs', id), { timeout: 180_000 }).toContain('API: ');
  const [engine] = (await execa('pgrep', ['-f', `^dockerd .*${inject('docker')}`])).stdout.split('\n');
  const reach = async (port) =>
    `http://127.0.0.1:${await relayInto(engine, (await docker('port', id, port)).split(':')[1])}`;
  return { id, api: await reach('8000'), desktop: await reach('6901') };
}

it('serves its desktop and API under plain Docker, with a token of its own', async () => {
  const { id, api, desktop } = await dockerRun();
  const [, token] = /API: http:\/\/localhost:8000\/(\w+)/.exec(await docker('logs', id));
  const url = `${api}/${token}`;
  expect((await fetch(`${api}/status`)).status).toBe(401);
  expect(await must(url, 'run_command', { command: 'id -un' })).toMatchObject({ stdout: 'user\n' });

  await must(url, 'run_command', {
    command: `setsid -f mousepad notes.txt >/dev/null 2>&1; ${untilWindow('notes.txt', 'windowactivate --sync')}`,
  });
  await must(url, 'type_text', { text: 'Grüße' });
  await must(url, 'hotkey', { keys: ['ctrl', 's'] });
  await expect.poll(() => docker('exec', id, 'sh', '-c', 'cat /home/user/notes.txt || true')).toBe('Grüße');
  const picture = PNG.sync.read(Buffer.from((await must(url, 'screenshot')).image_data, 'base64'));
  expect([picture.width, picture.data[(384 * 1024 + 512) * 4]]).toEqual([1024, 255]);

  const executablePath = findProgram('chromium', process.env);
  const browser = await chromium.launch({ executablePath, args: ['--disable-gpu', '--no-proxy-server'] });
  onTestFinished(() => browser.close());
  const page = await browser.newPage();
  await page.goto(`${desktop}/${token}/`);
  const red = () =>
    page.locator('canvas').evaluate((canvas) => canvas.getContext('2d').getImageData(512, 400, 1, 1).data[0]);
  await expect.poll(red).toBeGreaterThan(240);
  await page.screenshot({ path: packageFile('out/pages/standalone.png') });
});

it("takes the user's token, and keeps it from the log and the desktop", async () => {
  const { id, api } = await dockerRun('-e', `GILT_TOKEN=${TOKEN}`);
  const seen = await must(`${api}/${TOKEN}`, 'run_command', {
    command: "cat /proc/[0-9]*/environ 2>/dev/null | tr '\\0' '\\n'",
  });
  expect(seen.stdout).toContain('XDG_CURRENT_DESKTOP');
  expect(seen.stdout + (await docker('logs', id))).not.toContain(TOKEN);
});

it('wants no token when told so, and then only the host names that it was given', async () => {
  const { api } = await dockerRun('-e', 'GILT_AUTH=off', '-e', 'GILT_ALLOWED_HOSTS=desk.example');
  const statusAs = async (host) => (await rawRequest(`${api}/status`, { headers: { host } })).status;
  expect(await Promise.all(['localhost', 'desk.example', 'other.example'].map(statusAs))).toEqual([200, 200, 403]);
});

it('ends with the reason when a warm command fails', async () => {
  const spoil = `sed -i 's/"warm": *\\[/&"echo no route; false"/' ${STANDALONE.settingsFile}; exec /usr/lib/gilt/init`;
  const run = docker('run', '--rm', '--entrypoint', 'sh', 'standalone:1', '-c', spoil);
  await expect(run).rejects.toMatchObject({ exitCode: 1, stdout: expect.stringContaining('no route\n') });
});

it('is still an ordinary overlay under gilt', async () => {
  await using overlay = await gilt.overlays.start('standalone');
  await sh(overlay, 'touch dirty');
  await overlay.reset();
  expect(await sh(overlay, 'ls dirty 2>/dev/null || id -un')).toBe('user');
});
