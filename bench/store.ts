import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { randomId } from '../host/files.js';
import { CLI_FILE } from '../host/package-files.js';
import { MiB } from '../host/units.js';
import type { Gilt } from '../index.js';
import type { Context } from '../overlays/context.js';
import { type Comparison, sampleOf } from './measure.js';

const IMAGE = 'linux-qemu';
const LISTINGS = 40;
/** Room for a record, a log and an empty QCOW2 layer. */
const NO_COPY = 1 / 1000;

export async function benchStore(gilt: Gilt, { host: { paths } }: Context): Promise<Comparison[]> {
  const baseline = sampleOf([(await gilt.images.info(IMAGE)).size / MiB]);
  const stored = (): number => diskUsage(paths.state) + diskUsage(join(paths.data, 'blobs'));
  const name = `bench-${randomId()}`;
  const before = stored();
  await gilt.images.clone(IMAGE, name);
  const cloned = sampleOf([stored() - before]);
  await gilt.images.delete(name);

  const overlay = await gilt.overlays.start(IMAGE, { ephemeral: true });
  const layer = sampleOf([diskUsage(join(paths.data, 'overlays', overlay.id))]);
  await overlay.remove();
  return [
    {
      measure: "Disk that image clone takes, against the golden's size",
      unit: 'MiB',
      gilt: cloned,
      baseline,
      limit: NO_COPY,
    },
    {
      measure: "Disk that a new overlay takes, against the golden's size",
      unit: 'MiB',
      gilt: layer,
      baseline,
      limit: NO_COPY,
    },
    timeListing(),
  ];
}

function timeListing(): Comparison {
  const run = (...args: string[]): number => {
    const started = performance.now();
    // Reading extra certificates would add the same long time to both, and flatter the ratio.
    execFileSync(process.execPath, args, { env: { ...process.env, NODE_EXTRA_CA_CERTS: undefined } });
    return performance.now() - started;
  };
  const pairs = Array.from({ length: LISTINGS }, () => [run(CLI_FILE, 'image', 'list'), run('-e', '0')] as const);
  const [gilt, baseline] = [sampleOf(pairs.map(([listing]) => listing)), sampleOf(pairs.map(([, bare]) => bare))];
  return { measure: 'gilt image list, against node -e 0', unit: 'ms', gilt, baseline, limit: 3 };
}

function diskUsage(folder: string): number {
  return Number.parseInt(execFileSync('du', ['-sk', folder], { encoding: 'utf8' }), 10) / 1024;
}
