import { setTimeout as sleep } from 'node:timers/promises';
import { execa } from 'execa';
import { packageFile } from '../host/package-files.js';
import { Gilt } from '../index.js';
import { type Context, openContext } from '../overlays/context.js';
import type { Program } from '../registry/settings.js';
import { loadTask } from '../tasks/load.js';
import { Client } from './client.js';
import { type Comparison, type Sample, sampleOf } from './measure.js';
import { type PlainDocker, plainDocker } from './plain-docker.js';
import { ACTIONS, buildOffice, SHEET } from './tasks.js';

const SLEEP_MS = 2000;

export async function benchEpisodes(env: Record<string, string>): Promise<Comparison[]> {
  const [gilt, context] = [await Gilt.open({ env }), openContext({ ...process.env, ...env })];
  const [container, vm] = [await buildOffice(gilt, 'linux-docker'), await buildOffice(gilt, 'linux-qemu')];
  const row = (what: string, ours: Sample, baseline: Sample, floor?: number): Comparison => ({
    measure: `Episodes a minute from Python ${what}, against docker run with sleeps`,
    unit: 'episodes',
    gilt: ours,
    baseline,
    floor,
  });
  const [two, eight] = [await fromPython(env, container, 2, 3), await fromPython(env, container, 8, 1)];
  const [plainTwo, plainEight] = [await byDocker(context, container, 2), await byDocker(context, container, 8)];
  return [
    row('in 2 containers', two, plainTwo, 2),
    row('in 8 containers', eight, plainEight),
    row('in 2 VMs', await fromPython(env, vm, 2, 1), plainTwo),
  ];
}

async function fromPython(env: Record<string, string>, image: string, count: number, rounds: number): Promise<Sample> {
  console.error(`Running episodes in ${count} of ${image}`);
  await using server = new Client(env);
  const args = [
    packageFile('bench/office/episodes.py'),
    await server.url,
    image,
    `${count}`,
    `${rounds}`,
    JSON.stringify(ACTIONS),
  ];
  const { stdout } = await execa(packageFile('.tools/python/bin/python'), ['-B', ...args], {
    env: { PYTHONPATH: packageFile('python/src') },
    timeout: 3_600_000,
  });
  return sampleOf([(60 * count * rounds) / Number(stdout)]);
}

/** The same setup, input and score through `docker exec`. It takes no screenshots, which favours it. */
async function byDocker(context: Context, image: string, count: number): Promise<Sample> {
  console.error(`Running episodes in ${count} plain containers`);
  const { setup, open, score } = await loadTask(SHEET);
  // This may load the image, so it comes before the clock.
  const dockers = await Promise.all(Array.from({ length: count }, () => plainDocker(context, image, 'none')));
  const episode = async (unstarted: PlainDocker): Promise<void> => {
    await using docker = unstarted;
    await docker.replace();
    for (const step of setup) if (step.kind === 'run') await docker.exec(step.script);
    for (const { run, window } of open as Program[])
      await docker.exec(`setsid -f ${run} >/dev/null 2>&1; until wmctrl -l | grep -q ${window}; do sleep 0.2; done`);
    await sleep(SLEEP_MS);
    for (const { action, text } of ACTIONS)
      await docker.exec(`xdotool ${action} '${text}'`).then(() => sleep(SLEEP_MS));
    await docker.exec(score?.run as string);
  };
  const started = performance.now();
  await Promise.all(dockers.map(episode));
  return sampleOf([(60_000 * count) / (performance.now() - started)]);
}
