import { copyFile, readdir, readFile, readlink } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { DisplayClient } from '../desktop/display-client.js';
import { encodeFrame } from '../desktop/pictures.js';
import { randomId } from '../host/files.js';
import { createStaging } from '../host/staging.js';
import type { Gilt } from '../index.js';
import type { Machine } from '../machine/machine.js';
import type { Context } from '../overlays/context.js';
import { findGolden } from '../overlays/goldens.js';
import type { RunningVm } from '../platforms/qemu/driver.js';
import { QemuDriver } from '../platforms/qemu/driver.js';
import {
  type Comparison,
  checkClean,
  ROUNDS,
  type Sample,
  sampleOf,
  time,
  timeResets,
  writeLittle,
} from './measure.js';

const IMAGE = 'linux-qemu';
const BOOTS = 3;
const DESKTOPS = 32;
const IDLE_MS = 30_000;

export async function benchVm(gilt: Gilt, context: Context): Promise<Comparison[]> {
  const { small, large } = await timeResets(gilt, IMAGE, { standby: false });
  const { boot, loadvm, memory } = await coldBaselines(context);
  return [
    {
      measure: 'VM reset, against copying the disk and booting it',
      unit: 'ms',
      gilt: small,
      baseline: boot,
      limit: 1 / 40,
    },
    {
      measure: 'VM reset with no standby, against loadvm and setting the clock',
      unit: 'ms',
      gilt: small,
      baseline: loadvm,
      limit: 1 / 3,
    },
    {
      measure: 'VM reset after writing 1 GiB, against after nothing',
      unit: 'ms',
      gilt: large,
      baseline: small,
      limit: 1.5,
    },
    {
      measure: `Memory of each of ${DESKTOPS} idle VM desktops, against one cold-booted`,
      unit: 'MiB',
      gilt: await warmMemory(gilt, context),
      baseline: memory,
      limit: 1 / 12,
    },
  ];
}

/** These go through gilt's own driver, so QEMU's settings and the test for "ready" are the same. */
async function afterBoots<T>(
  context: Context,
  finish: (machine: Machine) => Promise<unknown>,
  useLast: (boot: Sample, folder: string, last: RunningVm) => Promise<T>,
): Promise<T> {
  const driver = context.drivers.get(QemuDriver);
  const golden = await findGolden(context, IMAGE);
  await using staging = await createStaging(context.host.paths);
  let folder = join(staging.folder, randomId());
  const copyAndBoot = async (): Promise<void> => {
    folder = join(staging.folder, randomId());
    const files = context.store
      .filesOf(golden)
      .map((file, index) => ({ ...file, from: file.path, path: `${folder}-${index}` }));
    for (const { from, path } of files) await copyFile(from, path);
    await finish(
      await driver.start(folder, { ...golden, files, extras: {}, network: 'nat', cold: true, emulate: false }, {}),
    );
  };
  try {
    const boot = await time('copying the disk and booting it', BOOTS, copyAndBoot, () => driver.destroy(folder));
    return await useLast(boot, folder, await driver.reach(folder, golden.settings));
  } finally {
    await driver.destroy(folder);
  }
}

function coldBaselines(context: Context): Promise<Record<'boot' | 'loadvm' | 'memory', Sample>> {
  return afterBoots(context, checkClean, async (boot, folder, last) => {
    await sleep(IDLE_MS);
    return { boot, memory: sampleOf([await pssOf(folder)]), loadvm: await timeLoadvm(last) };
  });
}

export function timeBootsToScreenshot(context: Context): Promise<Sample> {
  const screenshot = async (machine: Machine): Promise<void> => {
    using display = await DisplayClient.open(await machine.connect('screen'));
    await encodeFrame(await display.capture());
  };
  return afterBoots(context, screenshot, async (boot) => boot);
}

async function timeLoadvm({ vm, agent, machine }: RunningVm): Promise<Sample> {
  using qmp = await vm.qmp();
  const monitor = async (command: string): Promise<void> => {
    const complaint = await qmp.ask(command);
    if (complaint) throw new Error(`${command}: ${complaint}`);
  };
  await agent.hangUp();
  await monitor('savevm clean');
  const load = async (): Promise<void> => {
    await monitor('loadvm clean');
    await agent.wake({ timeoutMs: 60_000 });
    await checkClean(machine);
  };
  return await time('loadvm', ROUNDS, load, () => writeLittle(machine).then(() => agent.hangUp()));
}

async function warmMemory(gilt: Gilt, { host }: Context): Promise<Sample> {
  console.error(`Starting ${DESKTOPS} desktops`);
  const overlays = await gilt.overlays.startMany(IMAGE, DESKTOPS, { ephemeral: true });
  try {
    for (const overlay of overlays) await checkClean(overlay);
    await sleep(IDLE_MS);
    return sampleOf(await Promise.all(overlays.map(({ id }) => pssOf(join(host.paths.data, 'overlays', id)))));
  } finally {
    for (const overlay of overlays) await overlay.remove();
  }
}

/** The MiB of QEMU and passt, found as the processes that log into `folder`. Only root may look into passt. */
export async function pssOf(folder: string): Promise<number> {
  let kibibytes = 0;
  for (const pid of (await readdir('/proc')).filter((name) => /^\d+$/.test(name))) {
    if (!(await readlink(`/proc/${pid}/fd/1`).catch(() => '')).startsWith(`${folder}/`)) continue;
    kibibytes += Number(/^Pss: +(\d+)/m.exec(await readFile(`/proc/${pid}/smaps_rollup`, 'utf8'))?.[1]);
  }
  if (!(kibibytes > 0)) throw new Error(`No process belongs to ${folder}`);
  return kibibytes / 1024;
}
