import { readdir, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { execa } from 'execa';
import { CLI_FILE } from '../host/package-files.js';
import { poll } from '../host/waiting.js';
import type { Gilt, OverlayInfo } from '../index.js';
import type { Context } from '../overlays/context.js';
import { ContainerDriver } from '../platforms/container/driver.js';
import { lockStore } from '../registry/local/leases.js';
import { type NameEntry, writeNames } from '../registry/local/names.js';
import { processesOf, stopServices } from '../scripts/scratch-stores.js';
import { Client, command, screenshot } from './client.js';
import { type Comparison, checkClean, ROUNDS, type Sample, sampleOf, time } from './measure.js';
import { pssOf } from './vm.js';

const VM = 'linux-qemu';
const RESETS = 1000;
const RESET_IMAGES = [...Array<string>(6).fill(VM), 'linux-docker', 'linux-docker'];
const CROWD = 64;
const FILLER = 'bench-name-';

export async function benchNames({ store, host: { paths } }: Context): Promise<Comparison[]> {
  const fillTo = async (count: number): Promise<void> => {
    using _store = await lockStore(paths);
    const names = new Map([...(await store.names())].filter(([name]) => !name.startsWith(FILLER)));
    while (names.size < count) names.set(`${FILLER}${names.size}`, names.get(VM) as NameEntry);
    await writeNames(paths, names);
  };
  const gilt = (...args: string[]): Promise<unknown> =>
    execa(process.execPath, [CLI_FILE, ...args], { env: { NODE_EXTRA_CA_CERTS: undefined } });
  const timeWith = async (count: number): Promise<Record<'image list' | 'overlay start', Sample>> => {
    await fillTo(count);
    const remove = (): Promise<unknown> => gilt('overlay', 'remove', 'bench-names').catch(() => {});
    const start = (): Promise<unknown> => gilt('overlay', 'start', VM, '--name', 'bench-names');
    return {
      'image list': await time(`image list with ${count} names`, 4 * ROUNDS, () => gilt('image', 'list')),
      'overlay start': await time(`overlay start with ${count} names`, ROUNDS, start, remove).finally(remove),
    };
  };
  try {
    const [few, many] = [await timeWith(10), await timeWith(1000)];
    return (['image list', 'overlay start'] as const).map((name) => ({
      measure: `gilt ${name} with 1,000 names, against with 10`,
      unit: 'ms',
      gilt: many[name],
      baseline: few[name],
      limit: 2,
    }));
  } finally {
    await fillTo(0);
  }
}

/** It fails if anything is left that was not there before. */
export async function benchEndurance(context: Context): Promise<Comparison[]> {
  // So that the server that is measured also does the background work.
  await stopServices(process.env);
  await using client = new Client();
  for (const image of new Set(RESET_IMAGES)) await client.with(image, screenshot);
  const before = await inventory(context);
  const [memory, files]: [number[], number[]] = [[], []];
  let begun = 0;
  const resetOften = async (overlay: OverlayInfo): Promise<void> => {
    while (begun++ < RESETS) {
      await command(overlay, 'run_command', { command: 'touch /var/tmp/task' });
      await client.call('POST', `overlays/${overlay.id}/reset`);
      const { exists } = await command<{ exists: boolean }>(overlay, 'file_exists', { path: '/var/tmp/task' });
      if (exists) throw new Error(`A reset of ${overlay.id} left the task's file`);
      await screenshot(overlay);
      const status = await readFile(`/proc/${client.pid}/status`, 'utf8');
      memory.push(Number(/^VmRSS:\s+(\d+)/m.exec(status)?.[1]) / 1024);
      files.push((await readdir(`/proc/${client.pid}/fd`)).length);
      if (memory.length % 50 === 0)
        console.error(`${memory.length} resets: ${Math.round(memory.at(-1) ?? 0)} MiB, ${files.at(-1)} open files`);
    }
  };
  await Promise.all(RESET_IMAGES.map((image) => client.with(image, resetOften)));
  let left: string[] = [];
  await poll({ what: 'the store to be as it was', timeoutMs: 60_000 }, async () => {
    left = (await inventory(context)).filter((thing) => !before.includes(thing));
    return left.length === 0;
  }).catch((cause) => Promise.reject(new Error(`${RESETS} resets left:\n${left.join('\n')}`, { cause })));

  const lateAndEarly = (values: number[]): Pick<Comparison, 'gilt' | 'baseline' | 'limit'> => ({
    gilt: sampleOf(values.slice(-200)),
    baseline: sampleOf(values.slice(100, 300)),
    limit: 1.1,
  });
  const period = 'in the last 200 of 1,000 resets, against in 101 to 300';
  return [
    { measure: `The server's memory ${period}`, unit: 'MiB', ...lateAndEarly(memory) },
    { measure: `Its open files ${period}`, unit: 'files', ...lateAndEarly(files) },
  ];
}

/** The processes, containers, volumes, sockets and files of a store. */
async function inventory({ host: { paths }, drivers }: Context): Promise<string[]> {
  const engine = await drivers.get(ContainerDriver).engine();
  const containers = await engine.request('list its containers', (docker) => docker.listContainers({ all: true }));
  const { Volumes } = await engine.request('list its volumes', (docker) => docker.listVolumes());
  const folders = [paths.data, paths.state, paths.runtimeFolder()];
  const engines = [join(paths.data, 'podman'), ...['run', 'libpod'].map((name) => join(paths.runtimeFolder(), name))];
  const found = await execa(
    'find',
    [...folders, '-ignore_readdir_race', ...engines.flatMap((path) => ['-path', path, '-prune', '-o']), '-print'],
    { lines: true },
  );
  const processes = ['qemu-system', 'passt', 'conmon', 'perl'].flatMap((name) => processesOf(undefined, name));
  return [
    ...processes.map((pid) => `process ${pid}`),
    ...containers.map(({ Id }) => `container ${Id}`),
    ...(Volumes ?? []).map(({ Name }) => `volume ${Name}`),
    ...found.stdout,
  ];
}

/** It fails unless every desktop runs a command and shows its screen while all are up. */
export async function benchCrowd(gilt: Gilt, { host }: Context): Promise<Comparison[]> {
  const measure = async (count: number): Promise<Record<'answer' | 'memory', Sample>> => {
    console.error(`Starting ${count} desktops`);
    const overlays = await gilt.overlays.startMany(VM, count, { ephemeral: true });
    try {
      await Promise.all(overlays.map((overlay) => checkClean(overlay).then(() => overlay.screenshot())));
      await sleep(30_000);
      const memory = await Promise.all(overlays.map(({ id }) => pssOf(join(host.paths.data, 'overlays', id))));
      let turn = 0;
      const answer = await time(`commands among ${count} desktops`, CROWD, () =>
        checkClean(overlays[turn++ % count] as (typeof overlays)[number]),
      );
      return { answer, memory: sampleOf(memory) };
    } finally {
      for (const overlay of overlays) await overlay.remove();
    }
  };
  const [alone, crowd] = [await measure(1), await measure(CROWD)];
  const among = `each of ${CROWD} VM desktops, against one alone`;
  return [
    { measure: `A command in ${among}`, unit: 'ms', gilt: crowd.answer, baseline: alone.answer },
    { measure: `Memory of ${among}`, unit: 'MiB', gilt: crowd.memory, baseline: alone.memory },
  ];
}
