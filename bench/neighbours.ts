import { readFile, writeFile } from 'node:fs/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { execa } from 'execa';
import { MiB } from '../host/units.js';
import type { Context } from '../overlays/context.js';
import type { OverlayInfo } from '../overlays/types.js';
import { stopServices } from '../scripts/scratch-stores.js';
import { Client, command } from './client.js';
import { type Comparison, type Sample, sampleOf } from './measure.js';

const ROUNDS = 3;
const STALL_MS = 200;
const PREPARE = 'head -c 60M /dev/zero >zeros; base64 /dev/urandom | head -c 60M >text';
/** What one client asks of its gateway. */
const LOADS: Record<string, object> = {
  'read_text of 60 MiB of NULs': { command: 'read_text', params: { path: 'zeros' } },
  'read_text of 60 MiB of text': { command: 'read_text', params: { path: 'text' } },
  'a command that prints 120 MiB': { command: 'run_command', params: { command: 'cat text; cat text >&2' } },
};

/** What one client's large replies cost the shared service, and the client of another overlay. */
export async function benchNeighbours({ host }: Context): Promise<Comparison[]> {
  const results: Comparison[] = [];
  for (const [name, request] of Object.entries(LOADS)) {
    const rounds: Record<'reply' | 'growth' | 'stall', number>[] = [];
    // A new service each time, since one keeps the memory that it has once used.
    for (let round = 0; round < ROUNDS; round++) {
      await stopServices(host.env);
      await using client = new Client();
      rounds.push(
        await client.with('linux-docker', (hog) =>
          client.with('linux-docker', (other) => measure(client, hog, other, request)),
        ),
      );
    }
    const of = (field: keyof (typeof rounds)[number]): Sample => sampleOf(rounds.map((round) => round[field]));
    results.push(
      {
        measure: `The service's growth in ${name}, against the reply`,
        unit: 'MiB',
        gilt: of('growth'),
        baseline: of('reply'),
        limit: 2,
      },
      {
        measure: `Another overlay's slowest answer meanwhile, against ${STALL_MS} ms`,
        unit: 'ms',
        gilt: of('stall'),
        baseline: sampleOf([STALL_MS]),
        limit: 1,
      },
    );
  }
  return results;
}

async function measure(
  client: Client,
  hog: OverlayInfo,
  other: OverlayInfo,
  request: object,
): Promise<Record<'reply' | 'growth' | 'stall', number>> {
  await command(hog, 'run_command', { command: PREPARE });
  await command(other, 'get_screen_size');
  const mebibytes = async (field: string): Promise<number> =>
    Number(new RegExp(`^${field}:\\s+(\\d+)`, 'm').exec(await readFile(`/proc/${client.pid}/status`, 'utf8'))?.[1]) /
    1024;
  // This starts the peak anew.
  await writeFile(`/proc/${client.pid}/clear_refs`, '5');
  const before = await mebibytes('VmRSS');
  const curl = execa('curl', [
    '-sf',
    '--noproxy',
    '*',
    '-o',
    '/dev/null',
    '-w',
    '%{size_download}',
    '-d',
    JSON.stringify(request),
    `${hog.api_url}/cmd`,
  ]);
  let stall = 0;
  while (curl.exitCode === null) {
    const started = performance.now();
    await command(other, 'get_screen_size');
    stall = Math.max(stall, performance.now() - started);
    await sleep(10);
  }
  const reply = Number((await curl).stdout) / MiB;
  if (reply < 60) throw new Error(`The reply had only ${reply} MiB`);
  return { reply, growth: (await mebibytes('VmHWM')) - before, stall };
}
