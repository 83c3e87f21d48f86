import { mkdir } from 'node:fs/promises';
import { join } from 'node:path';
import { build } from 'esbuild';
import { execa } from 'execa';
import { type Browser, chromium } from 'playwright-core';
import { afterAll, beforeAll, expect, it, onTestFinished } from 'vitest';
import { packageFile } from '../../host/package-files.js';
import { findProgram } from '../../host/programs.js';
import { scratch } from '../support/files.js';
import { must, runOn, startControlApi } from '../support/http.js';
import { HELLO, openStore, sh } from '../support/system.js';

const store = await openStore();
const { gilt } = store;
let browser: Browser;

beforeAll(async () => {
  await gilt.images.create('linux-docker');
  await mkdir(packageFile('out/pages'), { recursive: true });
  const executablePath = findProgram('chromium', process.env);
  expect(executablePath, 'chromium must be on PATH').toBeDefined();
  browser = await chromium.launch({ executablePath, args: ['--disable-gpu', '--disable-quic', '--no-proxy-server'] });
});
afterAll(() => browser?.close());

async function open(url) {
  const context = await browser.newContext({ viewport: { width: 1200, height: 860 } });
  context.setDefaultTimeout(120_000);
  const failures = [];
  context.on('weberror', (failure) => failures.push(failure.error().message));
  onTestFinished(async () => {
    await context.close();
    expect(failures).toEqual([]);
  });
  const page = await context.newPage();
  await page.goto(url);
  return page;
}

/** For a person to look at. */
const photograph = (page, name) => page.screenshot({ path: packageFile('out/pages', `${name}.png`) });

/** Whether the middle of a canvas or picture is an editor's white, or the wallpaper. */
function middleOf(picture) {
  return picture.evaluate((source) => {
    const canvas = new OffscreenCanvas(100, 100).getContext('2d');
    canvas.drawImage(source, 0, 0, 100, 100);
    const [red, , blue] = canvas.getImageData(45, 60, 1, 1).data;
    return red > 240 ? 'editor' : blue > red + 30 ? 'wallpaper' : 'nothing';
  });
}

it.each(['linux-docker', 'linux-qemu'])(
  'types into the editor of a %s shell, and sees a reset undo it',
  async (image) => {
    await gilt.images.create(image);
    const { id, vnc_url, api_url } = await runOn(store, ['image', 'shell', image]);
    const overlay = await gilt.overlays.get(id);
    const page = await open(vnc_url);
    const canvas = page.locator('canvas');
    const shows = (what) => expect.poll(() => middleOf(canvas).catch(String), { timeout: 120_000 }).toBe(what);
    const clickAt = async (x, y) => {
      const scale = (await canvas.boundingBox()).width / 1024;
      await canvas.click({ position: { x: x * scale, y: y * scale }, delay: 50 });
    };
    await shows('wallpaper');
    expect(await page.title()).toBe(id);

    await must(api_url, 'launch', { app: 'mousepad notes.txt' });
    await shows('editor');
    await clickAt(500, 450);
    await page.keyboard.type('typed in chromium ', { delay: 100 });
    await page.getByRole('button', { name: 'Clipboard', exact: true }).click();
    await page.getByRole('textbox').fill('café 漢字');
    await photograph(page, `${image}-clipboard`);
    await page.getByRole('button', { name: 'Type it' }).click();
    await page.getByRole('dialog').waitFor({ state: 'hidden' });
    await page.keyboard.press('Control+s', { delay: 100 });
    await expect.poll(() => sh(overlay, 'cat notes.txt || true')).toBe('typed in chromium café 漢字');
    await photograph(page, `${image}-typed`);

    await overlay.reset();
    await shows('wallpaper');
    expect(await must(api_url, 'file_exists', { path: 'notes.txt' })).toEqual({ exists: false });
    await photograph(page, `${image}-reset`);
    // The tab also controls the new machine: this is the panel's editor.
    await clickAt(183, 15);
    await shows('editor');
    await overlay.remove();
    await page.getByText('The overlay is gone').waitFor();
  },
);

it('tells a bare address where to find the link', async () => {
  await using overlay = await gilt.overlays.start('linux-docker', { serve: true });
  const page = await open(new URL((await overlay.info()).vnc_url).origin);
  expect(await page.locator('body').innerText()).toContain('gilt overlay open ID');
  await photograph(page, 'bare-address');
});

it('lists images and overlays with live thumbnails, and starts, opens, resets and removes', async () => {
  const home = await openStore({ name: 'home page' });
  await home.gilt.images.create('linux-docker');
  await home.gilt.images.create(HELLO);
  const description = '<img src=x onerror=alert(1)>';
  await (await home.gilt.overlays.start('hello', { name: 'headless' })).commit('marked', { description });
  const overlay = await home.gilt.overlays.start('linux-docker', { name: 'desk' });
  onTestFinished(() => home.gilt.overlays.removeAll());
  const page = await open((await startControlApi(home)).url);
  const card = (text) => page.getByRole('article').filter({ hasText: text });
  const shows = (what) => expect.poll(() => middleOf(card('desk').locator('img')).catch(String)).toBe(what);
  await page.getByRole('cell', { name: description }).waitFor();
  await card('headless').getByText('No screen').waitFor();
  await shows('wallpaper');
  await sh(overlay, 'setsid -f mousepad >/dev/null 2>&1');
  await shows('editor');
  await page
    .getByRole('row', { name: /^linux-docker/ })
    .getByRole('button', { name: 'Start' })
    .click();
  await card('expires').locator('img').waitFor();
  await photograph(page, 'home');

  const opening = page.context().waitForEvent('page');
  await card('desk').getByRole('button', { name: 'Open' }).click();
  await (await opening).getByText('Connected').waitFor();
  await page.bringToFront();
  await card('desk').getByRole('button', { name: 'Reset' }).click();
  await shows('wallpaper');
  await card('desk').getByRole('button', { name: 'Remove' }).click();
  await card('desk').waitFor({ state: 'detached' });
  await expect(overlay.info()).rejects.toMatchObject({ code: 'not-found' });
});

it('runs both examples', async () => {
  // A server takes over the ports of its store's overlays, and other files use the shared one.
  const own = await openStore({ name: 'examples' });
  await own.gilt.images.create('linux-docker');
  const { url } = await startControlApi(own);
  const outfile = join(scratch({}), 'gym-loop.mjs');
  await build({ entryPoints: [packageFile('examples/gym-loop.ts')], outfile, format: 'esm' });
  for (const [program, file] of [
    ['python3', packageFile('examples/gym_loop.py')],
    [process.execPath, outfile],
  ]) {
    const { stdout } = await execa(program, [file, url]);
    expect(stdout).toMatch(/^episode 1: reward 0 -> 1, .* \d{5,} bytes\nepisode 2: reward 0 -> 1, /);
  }
});
