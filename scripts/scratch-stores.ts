import { readdirSync, readFileSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { execa } from 'execa';
import { Paths } from '../host/paths.js';
import { poll } from '../host/waiting.js';
import { emptyTrash } from '../machine/trash.js';
import { freeUnused } from '../overlays/collect.js';
import { openContext } from '../overlays/context.js';
import { LocalManager } from '../overlays/local-manager.js';
import { PoolSettings } from '../overlays/pools/pools.js';
import { readPools } from '../overlays/pools/records.js';

export function storeEnv(folder: string): Record<string, string> {
  return {
    XDG_DATA_HOME: join(folder, 'data'),
    XDG_STATE_HOME: join(folder, 'state'),
    XDG_CACHE_HOME: join(folder, 'cache'),
  };
}

/** The processes whose command line holds all of `texts`. With `env`, only those started with that store's variables. */
export function processesOf(env: NodeJS.ProcessEnv | undefined, ...texts: string[]): number[] {
  const read = (pid: string, file: string): string => {
    try {
      return readFileSync(`/proc/${pid}/${file}`, 'utf8');
    } catch {
      return '';
    }
  };
  const storeOf = (pid: string): string | undefined => /(?:^|\0)XDG_DATA_HOME=([^\0]*)/.exec(read(pid, 'environ'))?.[1];
  return readdirSync('/proc')
    .filter((pid) => /^\d+$/.test(pid) && (!env || storeOf(pid) === env.XDG_DATA_HOME))
    .filter((pid) => texts.every((text) => read(pid, 'cmdline').includes(text)))
    .map(Number);
}

/** Ends a store's background service and its Podman service, and waits for them to go. */
export function stopServices(env: NodeJS.ProcessEnv): Promise<boolean> {
  const runtime = new Paths(env).runtimeFolder();
  return poll({ what: "the store's services to stop", timeoutMs: 120_000 }, async () => {
    const services = [...processesOf(env, 'serve', '--exit-when-idle'), ...processesOf(env, 'libpod\0system\0service')];
    await execa('kill', services.map(String), { reject: false });
    // Podman's monitors have other variables, and mount its storage once more as they end.
    return processesOf(undefined, runtime).length + services.length === 0;
  });
}

/** Ends what a store still runs, and deletes it. */
export async function deleteStore(folder: string): Promise<void> {
  const env = storeEnv(folder);
  const context = openContext({ ...process.env, ...env });
  for (const { image } of await readPools(context.host.paths)) await new PoolSettings(context).set(image, 0);
  await new LocalManager(context).removeAll();
  await freeUnused(context);
  await emptyTrash(context.host.paths, context.drivers);
  const runtime = context.host.paths.runtimeFolder();
  await stopServices(env);
  const folders = [folder, runtime];
  if (process.getuid?.() === 0)
    await execa('sh', ['-c', 'umount "$1"/data/gilt/podman/*/storage/overlay', 'sh', folder], { reject: false });
  // Rootless Podman's files belong to the user's subordinate ids.
  else await execa('podman', ['unshare', 'rm', '-rf', ...folders]);
  for (const path of folders) await rm(path, { recursive: true, force: true });
}
