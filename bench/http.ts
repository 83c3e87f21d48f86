import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { availableParallelism, tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { poll } from '../host/waiting.js';
import type { Gilt, OverlayInfo, PoolInfo } from '../index.js';
import type { Context } from '../overlays/context.js';
import { Client, command, screenshot } from './client.js';
import { type Comparison, mustRun, ROUNDS, type Sample, sampleOf, time } from './measure.js';
import { timeBootsToScreenshot } from './vm.js';

const POOL_SIZE = 2;
const SUSTAIN_MS = 60_000;
/** For the last reset's machine to be freed. */
const SETTLE_MS = 3000;

export async function benchPools(context: Context): Promise<Comparison[]> {
  await using client = new Client();
  const [vm, container] = [await measureResets(client, 'linux-qemu'), await measureResets(client, 'linux-docker')];
  const boot = await timeBootsToScreenshot(context);
  const dry = 'resets a minute with a dry pool, against with none';
  return [
    {
      measure: 'VM reset from a pool, against copy and boot',
      unit: 'ms',
      gilt: vm.full,
      baseline: boot,
      limit: 1 / 100,
    },
    { measure: 'VM reset from a pool, against without one', unit: 'ms', gilt: vm.full, baseline: vm.none },
    {
      measure: 'Container reset from a pool, against without one',
      unit: 'ms',
      gilt: container.full,
      baseline: container.none,
      limit: 1 / 10,
    },
    { measure: `VM ${dry}`, unit: 'resets', gilt: vm.dryRate, baseline: vm.plainRate },
    { measure: `Container ${dry}`, unit: 'resets', gilt: container.dryRate, baseline: container.plainRate },
  ];
}

export async function benchScreenshots(gilt: Gilt): Promise<Comparison[]> {
  await using client = new Client();
  const results: Comparison[] = [];
  for (const platform of ['linux-docker', 'linux-qemu']) {
    const folder = await mkdtemp(join(tmpdir(), 'gilt-bench-'));
    const name = `bench-import-${platform}`;
    const recipe = {
      name,
      platform,
      from: { debian: 'trixie' },
      include: 'xfce',
      steps: [{ packages: 'imagemagick' }],
    };
    await writeFile(join(folder, 'recipe.yaml'), JSON.stringify(recipe));
    console.error(`Building ${name}`);
    await gilt.images.create(join(folder, 'recipe.yaml')).finally(() => rm(folder, { recursive: true }));
    const times = await client
      .with(name, (info) => timeScreenshots(gilt, info))
      .finally(() => gilt.images.delete(name));
    results.push({ measure: `A ${platform} screenshot, against import -window root`, unit: 'ms', ...times, limit: 1 });
  }
  return results;
}

async function measureResets(
  client: Client,
  image: string,
): Promise<Record<'none' | 'full' | 'plainRate' | 'dryRate', Sample>> {
  const none = await timeResets(client, image, 0);
  const plainRate = await sustainResets(client, image);
  await client.call('PUT', `pools/${image}`, { size: POOL_SIZE });
  try {
    return {
      none,
      plainRate,
      full: await timeResets(client, image, POOL_SIZE),
      dryRate: await sustainResets(client, image),
    };
  } finally {
    await client.call('PUT', `pools/${image}`, { size: 0 });
  }
}

async function resetToClean(client: Client, overlay: OverlayInfo, clean: string): Promise<void> {
  await client.call('POST', `overlays/${overlay.id}/reset`);
  await poll({ what: 'the clean desktop', timeoutMs: 60_000 }, async () => (await screenshot(overlay)) === clean);
}

function timeResets(client: Client, image: string, standbys: number): Promise<Sample> {
  return client.with(image, async (overlay) => {
    const clean = await screenshot(overlay);
    const doTask = async (): Promise<void> => {
      await command(overlay, 'right_click', { x: 400, y: 300 });
      await poll({ what: 'the task, and a full pool', timeoutMs: 120_000 }, async () => {
        const pools = await client.call<PoolInfo[]>('GET', 'pools');
        const ready = pools.find((pool) => pool.image === image)?.ready ?? 0;
        return ready === standbys && (await screenshot(overlay)) !== clean;
      });
      await sleep(SETTLE_MS);
    };
    return time(
      `${image} resets with ${standbys} standbys`,
      ROUNDS,
      () => resetToClean(client, overlay, clean),
      doTask,
    );
  });
}

/** One overlay for each core resets with no pause. The first few resets, which empty a pool, are not counted. */
async function sustainResets(client: Client, image: string): Promise<Sample> {
  console.error(`Resetting ${image} for a minute`);
  const rates = Array.from({ length: availableParallelism() }, () =>
    client.with(image, async (overlay) => {
      const clean = await screenshot(overlay);
      for (let round = 0; round < POOL_SIZE; round++) await resetToClean(client, overlay, clean);
      const started = performance.now();
      let count = 0;
      for (; performance.now() - started < SUSTAIN_MS; count++) await resetToClean(client, overlay, clean);
      return (count * 60_000) / (performance.now() - started);
    }),
  );
  return sampleOf([(await Promise.all(rates)).reduce((sum, rate) => sum + rate)]);
}

/** Nearly every pixel changes before each one, so that nothing is gained from the screenshot before. */
async function timeScreenshots(gilt: Gilt, info: OverlayInfo): Promise<Pick<Comparison, 'gilt' | 'baseline'>> {
  const overlay = await gilt.overlays.get(info.id);
  await mustRun(overlay, 'sh', '-c', 'setsid -f xfce4-terminal --maximize >/dev/null 2>&1');
  await mustRun(overlay, 'sh', '-c', 'until xdotool search --onlyvisible --name user@; do sleep 0.5; done');
  const values: number[] = [];
  const seen: string[] = [];
  const changeScreen = async (): Promise<void> => {
    await mustRun(overlay, 'wmctrl', '-k', seen.length % 2 ? 'off' : 'on');
    await sleep(SETTLE_MS);
    const timed = 'started=$(date +%s%N); import -window root /tmp/screen.png; echo $(($(date +%s%N) - started))';
    values.push(Number((await overlay.exec(['sh', '-ec', timed])).stdout) / 1e6);
  };
  const ours = await time('screenshots', ROUNDS, async () => seen.push(await screenshot(info)), changeScreen);
  if (seen.some((picture, index) => picture === seen[index - 1]) || !values.every((value) => value > 0))
    throw new Error('The screen did not change, or import failed');
  return { gilt: ours, baseline: sampleOf(values) };
}
