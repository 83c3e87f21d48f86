import { existsSync } from 'node:fs';
import { chmod } from 'node:fs/promises';
import { join } from 'node:path';
import { unless } from '../../../host/errors.js';
import type { Host } from '../../../host/host.js';
import { allOrFirstFailure } from '../../../host/parallel.js';
import { MiB } from '../../../host/units.js';
import { originOf, pinParent } from '../../../machine/deltas.js';
import type { SavedSnapshot } from '../../../machine/driver.js';
import { stateAt, statesOf, type WarmState } from '../../../machine/warm-states.js';
import { TOP_NODE } from '../command-line.js';
import { DiskCopy } from '../disk-copy.js';
import { createLayer } from '../disks.js';
import type { Qmp } from '../qmp.js';
import { copySideFiles, WARM_FILES } from '../warm-files.js';
import { type Chain, DELTA_FILE_NAMES, openChain } from './chain.js';
import { type Block, dumpDevices, findBlocks, packDevices } from './device-state.js';
import { LiveMemory } from './live-memory.js';
import { packPages } from './packing.js';
import { PageReader } from './page-reader.js';
import { PAGE_BYTES } from './pages.js';
import { type Source, whileStopped } from './pause.js';
import { DeltaWriter, SavedMemory } from './saved-memory.js';
import type { Target } from './target.js';

/** This much is only copied in the pause, and compared and written after it. Any more is also written in the pause. */
const MAX_HELD_BYTES = 256 * MiB;
/** For what the guest writes between the estimate and the pause. */
const HEADROOM_BYTES = 8 * MiB;

interface Parent {
  chain: Chain;
  /** Marks the clusters that were written since the parent. Without it, those are the task's whole layer. */
  bitmap?: string;
}

/** Saves what differs from the machine's last snapshot, or else from what it woke from. Nothing if only a full copy will do. */
export async function saveDelta(host: Host, source: Source, target: Target): Promise<SavedSnapshot | undefined> {
  const { vm, qmp } = source;
  const { folder, spec, hardware, signal } = target;
  await using live = vm.warm ? await LiveMemory.open(vm.pid, hardware.memory) : undefined;
  if (!live) return undefined;
  const estimate = (await live.writtenPages()).length + HEADROOM_BYTES / PAGE_BYTES;
  // It makes its room while the rest is prepared.
  using reader = PageReader.start(
    host,
    vm.pid as number,
    live.address,
    Math.min(estimate, MAX_HELD_BYTES / PAGE_BYTES),
  );
  const parent = reader && (await chooseParent(host, source, folder));
  if (!reader || !parent) return undefined;
  const [parentId, disk] = [(parent.chain.at(-1) as WarmState).id, join(folder, WARM_FILES.disk)];
  await createLayer(host, disk, parentId, spec.settings.resources.disk);
  const scratch = { host, folder: source.folder, signal };
  using before = await SavedMemory.open(shortestWayTo(parent.chain, stateAt(host.paths, vm.warm as string)), scratch);
  using writer = new DeltaWriter(folder, before);
  await using diskCopy = await DiskCopy.into(qmp, disk);
  await qmp.execute('block-dirty-bitmap-add', { node: TOP_NODE, name: target.key });
  if (!(await reader.works())) return undefined;
  let [held, blocks]: [Uint32Array, Block[] | undefined] = [new Uint32Array(), undefined];
  const writeHeld = (): Promise<void> => writer.add(held, reader);

  const readMemory = async (): Promise<void> => {
    const [pages, { room }] = [await live.writtenPages(), reader];
    // The first batch is the short one, so that the last fills the room.
    for (let start = 0, end = pages.length % room; end <= pages.length; start = end, end += room) {
      signal?.throwIfAborted();
      await writeHeld();
      held = pages.subarray(start, end);
      await reader.hold(held);
    }
  };
  const pausedMs = await whileStopped(host, source, async () => {
    blocks = await findBlocks(qmp);
    if (!blocks) return;
    const others = [
      dumpDevices(qmp, blocks, folder),
      diskCopy.begin(parent.bitmap),
      copySideFiles(source.folder, folder),
    ];
    await allOrFirstFailure([...others, readMemory()]);
  });
  if (!blocks) return undefined;
  target.onResumed?.();
  await allOrFirstFailure([
    packDevices(blocks, folder, hardware.machineType),
    writeHeld()
      .then(() => writer.finish())
      .then(() => (target.isPassing ? undefined : packPages(folder, target.key, scratch))),
    diskCopy.finish(signal),
  ]);
  await chmod(disk, 0o400);
  return { files: DELTA_FILE_NAMES, pausedMs, parent: parentId };
}

/** The folders that hold a chain's memory. What the machine woke from is all of it up to that state, in one file. */
function shortestWayTo(chain: Chain, woken: WarmState): string[] {
  const depth = chain.findIndex(({ id }) => id === originOf(woken.id));
  const states = depth > 0 && existsSync(woken.folder) ? [woken, ...chain.slice(depth + 1)] : chain;
  return states.map(({ folder }) => folder);
}

/** Each snapshot leaves a dirty bitmap with its key as the name, so QEMU itself remembers the last one. */
async function chooseParent({ paths }: Host, { vm, qmp }: Source, folder: string): Promise<Parent | undefined> {
  const open = async (state: WarmState | undefined): Promise<Chain | undefined> =>
    state && (await pinParent(paths, folder, state)) ? unless(openChain(paths, state, ''), 'bad-store') : undefined;
  let parent: Parent | undefined;
  for (const bitmap of await bitmapsOf(qmp)) {
    const chain = parent ? undefined : await open((await statesOf(paths, bitmap))[0]);
    // A full copy ran on by itself before it was saved, so this machine was never in that state.
    if (chain && chain.length > 1) parent = { chain, bitmap };
    // One that a killed snapshot's job still uses goes the next time.
    else await qmp.execute('block-dirty-bitmap-remove', { node: TOP_NODE, name: bitmap }).catch(() => {});
  }
  const chain = parent?.chain ?? (await open(stateAt(paths, originOf(vm.warm as string))));
  return parent ?? (chain && { chain });
}

/** The newest first. */
async function bitmapsOf(qmp: Qmp): Promise<string[]> {
  type Node = { 'node-name': string; 'dirty-bitmaps'?: { name?: string }[] };
  const nodes = (await qmp.execute('query-named-block-nodes', { flat: true })) as Node[];
  return (nodes.find((node) => node['node-name'] === TOP_NODE)?.['dirty-bitmaps'] ?? []).flatMap(
    ({ name }) => name ?? [],
  );
}
