import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { availableParallelism, tmpdir } from 'node:os';
import { join } from 'node:path';
import { randomId } from '../host/files.js';
import { mapParallel } from '../host/parallel.js';
import type { Gilt, Overlay } from '../index.js';
import { type Comparison, mustRun, time, timeReset } from './measure.js';

const IMAGE = 'bench-office';
const ROLLOUTS = 8;
const SHEET = '/home/user/Documents/figures.ods';

export async function benchForks(gilt: Gilt): Promise<Comparison[]> {
  const folder = await mkdtemp(join(tmpdir(), 'gilt-bench-'));
  const snapshot = `bench-${randomId()}`;
  const started: Overlay[] = [];
  const clear = (): Promise<unknown> => Promise.all(started.splice(0).map((overlay) => overlay.remove()));
  try {
    const task = await prepare(gilt, folder);
    const setUp = async (cold: boolean): Promise<Overlay> => {
      const overlay = await gilt.overlays.start(IMAGE, { cold, ephemeral: true });
      started.push(overlay);
      await overlay.setup(task);
      return overlay;
    };
    const checkOpen = (overlay: Overlay): Promise<void> =>
      mustRun(overlay, 'sh', '-c', 'wmctrl -l | grep -q figures.ods');
    const fork = async (): Promise<void> => {
      await (await setUp(false)).snapshot(snapshot);
      await clear();
      started.push(...(await gilt.overlays.forkMany(snapshot, ROLLOUTS, { ephemeral: true })));
      await Promise.all(started.map(checkOpen));
    };
    const forget = (): Promise<unknown> => clear().then(() => gilt.snapshots.delete(snapshot).catch(() => {}));
    const forked = await time(`${ROLLOUTS} rollouts by snapshot and fork`, 3, fork, forget);
    await clear();
    const forkReset = await timeReset(
      'a fork',
      await gilt.overlays.fork(snapshot, { ephemeral: true, standby: false }),
    );
    const plainReset = await timeReset(
      'a plain overlay',
      await gilt.overlays.start(IMAGE, { ephemeral: true, standby: false }),
    );
    const boot = (): Promise<unknown> =>
      mapParallel([...Array(ROLLOUTS)], availableParallelism(), () => setUp(true).then(checkOpen));
    const booted = await time(`${ROLLOUTS} rollouts by cold boot and setup`, 1, boot);
    return [
      {
        measure: `${ROLLOUTS} rollouts by snapshot and fork, against by boot and setup`,
        unit: 'ms',
        gilt: forked,
        baseline: booted,
        limit: 1 / 6,
      },
      { measure: "A fork's reset, against a plain one", unit: 'ms', gilt: forkReset, baseline: plainReset, limit: 2 },
    ];
  } finally {
    await clear();
    await gilt.snapshots.delete(snapshot).catch(() => {});
    await rm(folder, { recursive: true });
  }
}

/** Builds the image, and has its LibreOffice make the task's spreadsheet. Returns the task. */
async function prepare(gilt: Gilt, folder: string): Promise<object> {
  const [recipe, local_path] = [join(folder, `${IMAGE}.yaml`), join(folder, 'figures.ods')];
  await writeFile(recipe, 'platform: linux-qemu\nfrom: { debian: trixie }\ninclude: [xfce, libreoffice]\n');
  await gilt.images.create(recipe);
  await using overlay = await gilt.overlays.start(IMAGE, { ephemeral: true });
  await mustRun(
    overlay,
    'sh',
    '-c',
    'seq 1000 | paste -d, - - - - - >figures.csv; soffice --headless --convert-to ods figures.csv',
  );
  await overlay.download('figures.ods', local_path);
  return {
    config: [
      { type: 'upload_file', parameters: { files: [{ local_path, path: SHEET }] } },
      { type: 'open', parameters: { path: SHEET } },
    ],
  };
}
