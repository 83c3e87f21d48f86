import { readFileSync } from 'node:fs';
import { freemem, totalmem } from 'node:os';
import { dirname, join } from 'node:path';
import { ask } from './processes.js';
import { GiB, sizeFromEnv } from './units.js';

/** What gilt leaves to the host. */
export function memoryReserve(env: NodeJS.ProcessEnv): number {
  return sizeFromEnv(env, 'GILT_MEMORY_RESERVE', GiB);
}

/** The names in each version of cgroups. Its page cache counts as used, and the kernel can drop that. */
const CGROUPS = [
  { line: /^0::(.*)$/m, mount: '', limit: 'memory.max', used: 'memory.current', cache: /^(?:in)?active_file (\d+)$/gm },
  {
    line: /^\d+:memory:(.*)$/m,
    mount: 'memory',
    limit: 'memory.limit_in_bytes',
    used: 'memory.usage_in_bytes',
    cache: /^total_(?:in)?active_file (\d+)$/gm,
  },
];

/** The bytes that programs could still get, caches that the kernel can drop included. */
export function availableMemory(): number {
  // On macOS `freemem` leaves those caches out, and so is always close to nothing.
  if (process.platform === 'darwin') return (totalmem() * Number(ask('sysctl', '-n', 'kern.memorystatus_level'))) / 100;
  return Math.min(freemem(), roomInCgroups(read('/proc/self/cgroup'), '/sys/fs/cgroup'));
}

/** The least that any cgroup in `membership`, or above one of those, has left. */
export function roomInCgroups(membership: string, root: string): number {
  let room = Infinity;
  for (const { line, mount, limit, used, cache } of CGROUPS) {
    for (let group = line.exec(membership)?.[1]; group; group = group === '/' ? undefined : dirname(group)) {
      const [most, usage, stat = ''] = [limit, used, 'memory.stat'].map((name) =>
        read(join(root, mount, group as string, name)),
      );
      const cached = [...stat.matchAll(cache)].reduce((sum, [, bytes]) => sum + Number(bytes), 0);
      if (Number(most) > 0) room = Math.min(room, Math.max(0, Number(most) - Number(usage) + cached));
    }
  }
  return room;
}

/** Empty for a cgroup that has no such file, or that this process cannot see. */
function read(file: string): string {
  try {
    return readFileSync(file, 'utf8');
  } catch {
    return '';
  }
}
