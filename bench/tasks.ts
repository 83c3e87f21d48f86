import { setTimeout as sleep } from 'node:timers/promises';
import { diskUsage } from '../host/files.js';
import { packageFile } from '../host/package-files.js';
import { MiB } from '../host/units.js';
import type { Gilt, Overlay } from '../index.js';
import { originOf } from '../machine/deltas.js';
import { readMachineRecord } from '../machine/driver.js';
import { listWarmStates, stateAt } from '../machine/warm-states.js';
import type { Context } from '../overlays/context.js';
import { type Comparison, checkClean, ROUNDS, sampleOf, time, timeReset, writeLittle } from './measure.js';

export const SHEET: string = packageFile('bench/office/sheet.yaml');
/** 14 entries, and the key that saves. */
export const ACTIONS: { action: string; text: string }[] = [
  ...Array.from({ length: 14 }, (_, row) => ({ action: 'type', text: `${row}00\n` })),
  { action: 'key', text: 'ctrl+s' },
];

/** Two episodes with no checkpoints can differ by more than a checkpoint costs, so one pair would tell little. */
const EPISODE_PAIRS = 8;
const TASKS = 20;
/** A rebuilt RAM file is not dropped sooner after its last use. */
const CACHE_GRACE_MS = 11_000;
const OPTIONS = { network: 'none', ephemeral: true, standby: false, record: false } as const;

export async function buildOffice(gilt: Gilt, platform: 'linux-docker' | 'linux-qemu'): Promise<string> {
  const name = `bench-steps${platform === 'linux-qemu' ? '-vm' : ''}`;
  console.error(`Building ${name}`);
  return (await gilt.images.create(packageFile('bench/office/recipe.yaml'), { platform, name, network: 'none' })).name;
}

export async function benchTasks(gilt: Gilt): Promise<Comparison[]> {
  const image = await buildOffice(gilt, 'linux-qemu');
  const warm = await timeReset('a plain VM', await gilt.overlays.start(image, OPTIONS));
  const reset = await timeReset('a task', await gilt.tasks.start(SHEET, { ...OPTIONS, image }));
  await using plain = await gilt.overlays.start(image, OPTIONS);
  const anew = await time('warm resets with the setup', 2, () => plain.reset().then(() => plain.setup(SHEET)));
  await plain.remove();
  const added: number[] = [];
  for (let pair = 0; pair < EPISODE_PAIRS; pair++) {
    const [without, checkpointed] = [await timeSteps(gilt, image, false), await timeSteps(gilt, image, true)];
    added.push(...checkpointed.map((ms, index) => ms - (without[index] as number)));
  }
  return [
    {
      measure: "A VM task's reset, against a warm reset and its setup",
      unit: 'ms',
      gilt: reset,
      baseline: anew,
      limit: 1 / 10,
    },
    {
      measure: 'What a checkpoint adds to a step, against a warm reset',
      unit: 'ms',
      gilt: sampleOf(added),
      baseline: warm,
      limit: 1,
    },
  ];
}

export async function benchTaskDisk(gilt: Gilt, context: Context): Promise<Comparison[]> {
  const [image, { paths }] = [await buildOffice(gilt, 'linux-qemu'), context.host];
  const vars = (index: number): Record<string, string> => ({ rows: `${5000 + 5 * index}` });
  await using overlay = await gilt.tasks.start(SHEET, { ...OPTIONS, image });
  const [deltas, whole] = [[] as string[], [] as number[]];
  for (let index = 0; index < TASKS; index++) {
    console.error(`Preparing task ${index + 1} of ${TASKS}`);
    await overlay.reset({ task: SHEET, vars: vars(index) });
    await overlay.step(ACTIONS[0]);
    const woken = await wokenFrom(context, overlay);
    deltas.push(originOf(woken));
    // It has the files of a full snapshot.
    whole.push(await diskUsage(stateAt(paths, woken).folder));
  }
  await sleep(CACHE_GRACE_MS);
  const hit = await time(
    'resets that find the cache',
    ROUNDS,
    () => overlay.reset().then(() => checkClean(overlay)),
    () => writeLittle(overlay),
  );
  const own = (await listWarmStates(paths)).filter(({ id }) => deltas.includes(originOf(id)));
  const sum = (sizes: number[]): number => sizes.reduce((total, size) => total + size) / MiB;
  const used = sum(await Promise.all(own.map(({ folder }) => diskUsage(folder))));
  let next = 0;
  const miss = await time('resets that miss it', 5, () =>
    overlay.reset({ task: SHEET, vars: vars(next++) }).then(() => checkClean(overlay)),
  );
  return [
    {
      measure: `Disk for ${TASKS} prepared VM tasks, against full snapshots`,
      unit: 'MiB',
      gilt: sampleOf([used]),
      baseline: sampleOf([sum(whole)]),
      limit: 1 / 3,
    },
    {
      measure: 'A reset to a task that is not in the RAM cache, against one that is',
      unit: 'ms',
      gilt: miss,
      baseline: hit,
    },
  ];
}

/** One follows another at once, so a checkpoint's work in the background slows the next. */
async function timeSteps(gilt: Gilt, image: string, checkpoints: boolean): Promise<number[]> {
  await using overlay = await gilt.tasks.start(SHEET, { ...OPTIONS, image, record: true, checkpoints });
  const actions = [...ACTIONS];
  const { values } = await time(`steps ${checkpoints ? 'with' : 'without'} checkpoints`, ACTIONS.length, () =>
    overlay.step(actions.shift()),
  );
  const { checkpoint_error: error } = await gilt.episodes.show((await overlay.info()).run as string);
  if (error) throw new Error(error);
  return values;
}

async function wokenFrom({ records }: Context, { id }: Overlay): Promise<string> {
  return (await readMachineRecord(records.machineFolder(await records.read(id))))?.warm as string;
}
