import { execa } from 'execa';
import { packageFile } from '../host/package-files.js';
import type { Gilt } from '../index.js';
import { type Comparison, type Sample, timeReset } from './measure.js';

/** What cluster-pods.ts measures beside the cluster. */
export type PodFigures = Record<
  'vm' | 'container',
  { reset: Sample; start: Sample; firstStart: Sample; memory: Sample; cpu: Sample; limit: Sample }
> & {
  pulled: { first: Sample; second: Sample };
};

export async function benchCluster(gilt: Gilt): Promise<Comparison[]> {
  await gilt.images.create('kubernetes-worker');
  await gilt.images.create('linux-docker', { name: 'bench-standalone', vars: { standalone: 'true' } });
  // Before the cluster runs, whose servers take a share of the processor.
  const localReset = async (image: string): Promise<Sample> =>
    timeReset(image, await gilt.overlays.start(image, { ephemeral: true, standby: false }));
  const local = { vm: await localReset('linux-qemu'), container: await localReset('bench-standalone') };
  const inside = [
    packageFile('scripts/private-cluster.sh'),
    process.execPath,
    packageFile('dist/bench/cluster-pods.js'),
  ];
  const pods: PodFigures = JSON.parse((await execa('sh', inside, { stderr: 'inherit' })).stdout);

  const { first, second } = pods.pulled;
  const kinds = (['vm', 'container'] as const).flatMap((kind): Comparison[] => {
    const [name, { reset, start, firstStart, memory, cpu, limit }] = [kind === 'vm' ? 'VM' : 'Container', pods[kind]];
    const core = { median: 1000, worst: 1000, values: [1000] };
    return [
      {
        measure: `${name} reset on a cluster, against a local one`,
        unit: 'ms',
        gilt: reset,
        baseline: local[kind],
        limit: kind === 'vm' ? 2 : undefined,
      },
      { measure: `${name} pod's start, against the node's first`, unit: 'ms', gilt: start, baseline: firstStart },
      { measure: `Memory of an idle ${name} pod, against the recipe's`, unit: 'MiB', gilt: memory, baseline: limit },
      {
        measure: `Processor use of an idle ${name} pod, against a core`,
        unit: 'millicores',
        gilt: cpu,
        baseline: core,
      },
    ];
  });
  return [
    {
      measure: "Golden that a node's second pod downloads, against its first",
      unit: 'MiB',
      gilt: second,
      baseline: first,
      limit: 0,
    },
    ...kinds,
  ];
}
