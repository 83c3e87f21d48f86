// Usage: npm run bench [-- PART...]. docs/benchmarks.md has the method.

import { Progress } from '../cli/progress.js';
import { formatDuration } from '../host/units.js';
import { Gilt } from '../index.js';
import { emptyTrash } from '../machine/trash.js';
import { openContext } from '../overlays/context.js';
import { startPrivateDocker } from '../scripts/private-docker.js';
import { stopServices } from '../scripts/scratch-stores.js';
import { benchContainerApps, benchVmApps } from './apps.js';
import { benchFirstVm, benchRebuild } from './build.js';
import { benchCluster } from './cluster.js';
import { benchContainer } from './container.js';
import { benchEpisodes } from './episodes.js';
import { benchForks } from './forks.js';
import { benchPools, benchScreenshots } from './http.js';
import { benchCrowd, benchEndurance, benchNames } from './load.js';
import type { Comparison } from './measure.js';
import { benchNeighbours } from './neighbours.js';
import { judge, RESULT_FILE, type Result, resultTable, saveResults } from './report.js';
import { benchRepublish, benchTeammate } from './republish.js';
import { benchShare } from './share.js';
import { benchSnapshots } from './snapshots.js';
import { benchSteps } from './steps.js';
import { benchStore } from './store.js';
import { benchTaskDisk, benchTasks } from './tasks.js';
import { benchVm } from './vm.js';

interface Part {
  run: () => Promise<Comparison[]>;
  /** The built-in desktops that it expects in the store. */
  needs?: string[];
}

const [CONTAINER, VM] = ['linux-docker', 'linux-qemu'] as const;

const gilt = await Gilt.open();
const context = openContext();
const parts: Record<string, Part> = {
  store: { run: () => benchStore(gilt, context), needs: [VM] },
  vm: { run: () => benchVm(gilt, context), needs: [VM] },
  docker: { run: () => onDocker((env) => benchContainer('Docker', env)), needs: [CONTAINER] },
  podman: { run: () => onPodman((env) => benchContainer('Podman', env)), needs: [CONTAINER] },
  pools: { run: () => benchPools(context), needs: [CONTAINER, VM] },
  forks: { run: () => benchForks(gilt) },
  snapshots: { run: () => benchSnapshots(gilt, context), needs: [VM] },
  apps: { run: () => onDocker(benchContainerApps), needs: [CONTAINER] },
  'vm-apps': { run: () => benchVmApps(gilt, context), needs: [CONTAINER] },
  screenshots: { run: () => benchScreenshots(gilt), needs: [CONTAINER, VM] },
  steps: { run: () => benchSteps(gilt, CONTAINER), needs: [CONTAINER] },
  'vm-steps': { run: () => benchSteps(gilt, VM), needs: [CONTAINER] },
  tasks: { run: () => benchTasks(gilt), needs: [CONTAINER] },
  'task-disk': { run: () => benchTaskDisk(gilt, context), needs: [CONTAINER] },
  episodes: { run: () => onDocker(benchEpisodes), needs: [CONTAINER] },
  share: { run: () => benchShare(gilt), needs: [VM] },
  republish: { run: benchRepublish },
  teammate: { run: benchTeammate },
  cluster: { run: () => benchCluster(gilt), needs: [CONTAINER, VM] },
  neighbours: { run: () => benchNeighbours(context), needs: [CONTAINER] },
  names: { run: () => benchNames(context), needs: [VM] },
  resets: { run: () => benchEndurance(context), needs: [CONTAINER, VM] },
  crowd: { run: () => benchCrowd(gilt, context), needs: [VM] },
  rebuild: { run: benchRebuild },
  mkosi: { run: benchFirstVm },
};

async function onDocker(part: (env: Record<string, string>) => Promise<Comparison[]>): Promise<Comparison[]> {
  await using docker = await startPrivateDocker();
  const results = await part({ DOCKER_HOST: docker.address, GILT_ENGINE: '' });
  await emptyTrash(context.host.paths, context.drivers);
  return results;
}

/** Each `docker run` of a baseline leaves a request open in Podman, whose service then never counts as idle. */
function onPodman(part: (env: Record<string, string>) => Promise<Comparison[]>): Promise<Comparison[]> {
  return part({ GILT_ENGINE: 'podman' }).finally(() => stopServices(process.env));
}

const chosen = (process.argv.length > 2 ? process.argv.slice(2) : Object.keys(parts)).map((name): [string, Part] => {
  if (Object.hasOwn(parts, name)) return [name, parts[name] as Part];
  throw new Error(`There is no part "${name}". The parts are ${Object.keys(parts).join(', ')}.`);
});

const progress = new Progress();
for (const image of new Set(chosen.flatMap(([, { needs }]) => needs ?? [])))
  await gilt.images.create(image, { onProgress: progress.show });
await progress.settled();

// A whole run takes hours, so each part's figures are saved at once, and a part that fails does not end the others.
const results: Result[] = [];
const failed: string[] = [];
for (const [name, part] of chosen) {
  const started = performance.now();
  try {
    results.push(...(await part.run()).map((comparison) => judge(name, comparison)));
  } catch (error) {
    console.error(error);
    failed.push(name);
  }
  await saveResults(context.host, results);
  console.error(`The part ${name} took ${formatDuration(performance.now() - started)}`);
}

console.log(resultTable(results));
console.error(`All figures are in ${RESULT_FILE}`);
if (failed.length > 0) {
  console.error(`These parts failed, and have no figures: ${failed.join(', ')}`);
  process.exitCode = 1;
}
