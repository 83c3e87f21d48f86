// Runs inside scripts/private-cluster.sh, and prints its figures for cluster.ts.
import { setTimeout as sleep } from 'node:timers/promises';
import { MiB } from '../host/units.js';
import { Gilt, type Overlay } from '../index.js';
import { bytesPulled, kubectl, referenceOf, setUpCluster } from '../scripts/cluster-setup.js';
import type { PodFigures } from './cluster.js';
import { checkClean, sampleOf, time, timeReset } from './measure.js';

const FURTHER_PODS = 8;
const IDLE_MS = 60_000;

interface PodUsage {
  podRef: { name: string };
  memory: { workingSetBytes: number };
  cpu: { usageNanoCores: number };
}

const { env, kubernetes } = await setUpCluster(['linux-qemu', 'bench-standalone']);
// They idle, so they need not leave the node as much as by default.
const gilt = await Gilt.open({ env, on: 'kubernetes', kubernetes: { ...kubernetes, requests: { cpus: 0.1 } } });

async function measure(image: string): Promise<PodFigures['vm']> {
  const started: Overlay[] = [];
  const startOne = async (): Promise<void> => {
    started.push(await gilt.overlays.start(referenceOf(image), { name: `pod-${started.length}` }));
    await checkClean(started.at(-1) as Overlay);
  };
  const firstStart = await time(`the first pod of ${image}`, 1, startOne);
  const reset = await timeReset(`${image} on the cluster`, await gilt.overlays.start(referenceOf(image)));
  const start = await time(`further pods of ${image}`, FURTHER_PODS, startOne);
  await sleep(IDLE_MS);
  const { pods }: { pods: PodUsage[] } = JSON.parse(
    await kubectl('get', '--raw', '/api/v1/nodes/node/proxy/stats/summary'),
  );
  // The first is also charged with the files that all of them share.
  const further = pods.filter(({ podRef }) => /^gilt-pod-[1-9]/.test(podRef.name));
  await gilt.overlays.removeAll();
  return {
    firstStart,
    start,
    reset,
    memory: sampleOf(further.map(({ memory }) => memory.workingSetBytes / MiB)),
    cpu: sampleOf(further.map(({ cpu }) => cpu.usageNanoCores / 1e6)),
    limit: sampleOf([(await gilt.images.info(image)).resources.memory / MiB]),
  };
}

const vm = await measure('linux-qemu');
const [first = 0, ...others] = [...(await bytesPulled('linux-qemu')).values()].map((bytes) => bytes / MiB);
const pulled = { first: sampleOf([first]), second: sampleOf([others.reduce((sum, size) => sum + size, 0)]) };
console.log(JSON.stringify({ vm, container: await measure('bench-standalone'), pulled } satisfies PodFigures));
