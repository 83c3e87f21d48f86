import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { randomId } from '../host/files.js';
import { createStaging } from '../host/staging.js';
import { MiB } from '../host/units.js';
import type { Gilt, Overlay, SnapshotInfo } from '../index.js';
import type { Context } from '../overlays/context.js';
import { saveDevices } from '../platforms/qemu/migration.js';
import { Vm } from '../platforms/qemu/vm.js';
import { type Comparison, checkClean, mustRun, ROUNDS, type Sample, sampleOf, time } from './measure.js';

const IMAGE = 'linux-qemu';
const LATER = 50;
/** Each end of the chain is judged by this many snapshots. */
const FEW = 5;

export async function benchSnapshots(gilt: Gilt, context: Context): Promise<Comparison[]> {
  const infos: SnapshotInfo[] = [];
  try {
    const { took, migration } = await takeChain(gilt, context, infos);
    let started: Overlay | undefined;
    const removeLast = async (): Promise<void> => {
      await started?.remove();
      started = undefined;
    };
    const timeStarts = (what: string, rounds: number, start: () => Promise<Overlay>): Promise<Sample> => {
      const startAndCheck = async (): Promise<void> => {
        started = await start();
        await checkClean(started);
      };
      return time(what, rounds, startAndCheck, removeLast);
    };
    const deepest = infos.slice(-FEW).map(({ name }) => name);
    const fork = (name = ''): Promise<Overlay> => gilt.overlays.fork(name, { ephemeral: true });
    const plain = await timeStarts('warm starts', ROUNDS, () => gilt.overlays.start(IMAGE, { ephemeral: true }));
    const first = await timeStarts('first forks', FEW, () => fork(deepest.shift()));
    const later = await timeStarts('later forks', ROUNDS, () => fork(infos.at(-1)?.name));
    await removeLast();
    const [firstSize = 0, ...sizes] = infos.map(({ size }) => size / MiB);
    const pauses = sampleOf(infos.map(({ paused_ms }) => paused_ms ?? Number.NaN));
    const deep = `of a snapshot ${LATER} deep, against a plain warm start`;
    return [
      {
        measure: "A snapshot's pause, against a full migration to a file",
        unit: 'ms',
        gilt: pauses,
        baseline: migration,
        limit: 1 / 20,
      },
      {
        measure: 'The first snapshot with an editor open, against its target',
        unit: 'MiB',
        gilt: sampleOf([firstSize]),
        baseline: sampleOf([80]),
        limit: 1,
      },
      {
        measure: `The largest of ${LATER} more, against its target`,
        unit: 'MiB',
        gilt: { ...sampleOf(sizes), median: Math.max(...sizes) },
        baseline: sampleOf([10]),
        limit: 1,
      },
      {
        measure: `Taking the last ${FEW} of those, against the first ${FEW}`,
        unit: 'ms',
        gilt: sampleOf(took.slice(-FEW)),
        baseline: sampleOf(took.slice(0, FEW)),
        limit: 1.1,
      },
      { measure: `The first fork ${deep}`, unit: 'ms', gilt: first, baseline: plain, limit: 3 },
      { measure: `A later fork ${deep}`, unit: 'ms', gilt: later, baseline: plain, limit: 1.3 },
    ];
  } finally {
    for (const { name } of infos) await gilt.snapshots.delete(name);
  }
}

async function takeChain(
  gilt: Gilt,
  context: Context,
  infos: SnapshotInfo[],
): Promise<{ took: number[]; migration: Sample }> {
  await using overlay = await gilt.overlays.start(IMAGE, { ephemeral: true });
  await overlay.spawn(['mousepad']);
  await mustRun(overlay, 'sh', '-c', 'until xdotool search --onlyvisible --name Mousepad; do sleep 0.5; done');
  await overlay.step([], { timeoutMs: 120_000 });
  const take = async (): Promise<unknown> => infos.push(await overlay.snapshot(`bench-${randomId()}`));
  const typeLine = async (): Promise<void> => {
    const { changed } = await overlay.step({ action: 'type', text: `This is line ${infos.length} of the notes.\n` });
    if (!changed) throw new Error('The editor did not take the line');
  };
  await take();
  const { values: took } = await time('snapshots', LATER, take, typeLine);
  return { took, migration: await timeMigrations(context, overlay) };
}

async function timeMigrations({ host, records }: Context, { id }: Overlay): Promise<Sample> {
  const vm = (await Vm.find(host, records.machineFolder(await records.read(id)))) as Vm;
  await using staging = await createStaging(host.paths);
  const file = join(staging.folder, 'state');
  const migrate = async (): Promise<void> => {
    using qmp = await vm.qmp();
    await saveDevices(vm, qmp, file, { withMemory: true });
  };
  const goOn = async (): Promise<void> => {
    await rm(file, { force: true });
    using qmp = await vm.qmp();
    await qmp.execute('cont');
  };
  return await time('full migrations', 3, migrate, goOn);
}
