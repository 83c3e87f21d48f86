import { statfs } from 'node:fs/promises';
import { detailsOf, messageOf } from '../host/errors.js';
import { formatSize, GiB } from '../host/units.js';
import type { Context } from '../overlays/context.js';
import type { HostCheck } from '../platforms/platform.js';
import { PLATFORMS } from '../platforms/table.js';
import { PLATFORM_NAMES, type PlatformName } from '../registry/settings.js';

export interface Check {
  name: string;
  status: 'ok' | 'warning' | 'failed';
  detail: string;
  /** What repairs it. */
  fix?: string;
}

export interface PlatformInfo {
  description: string;
  os_type: string;
  status: 'ready' | 'unavailable';
  /** What has run only against a stand-in. */
  untested?: string;
  checks: Check[];
}

/** The two built-in desktops take about this much with their caches. */
const ROOM_WANTED = 10 * GiB;

/** The shared checks, and then a small machine of each kind. */
export async function examineHost(context: Context): Promise<Check[]> {
  const checks = await runChecks(context, { probesAgain: true });
  const failed = checks.filter(({ status }) => status === 'failed').map(({ name }) => name);
  const trials = Object.values(PLATFORMS)
    .flatMap(({ trial }) => trial ?? [])
    .filter(({ needs }) => !needs.some((name) => failed.includes(name)));
  return [
    ...checks,
    ...(await Promise.all(trials.map(({ name, run }) => toCheck(name, run(context.host, context.store))))),
  ];
}

/** What the platforms share: the store, engines and programs. `describePlatforms` adds what only one needs. */
async function runChecks(context: Context, options: { probesAgain: boolean }): Promise<Check[]> {
  const all = await Promise.all(Object.values(PLATFORMS).map((platform) => platform.checks?.()));
  const checks: Record<string, HostCheck> = Object.assign({ store: () => checkStore(context) }, ...all);
  return Promise.all(Object.entries(checks).map(([name, check]) => toCheck(name, check(context.host, options))));
}

export async function describePlatforms(context: Context): Promise<Record<PlatformName, PlatformInfo>> {
  const shared = await runChecks(context, { probesAgain: false });
  const entries = PLATFORM_NAMES.map(async (name): Promise<[PlatformName, PlatformInfo]> => {
    const { description, os_type, untested, checkHost } = PLATFORMS[name];
    const needs = (await PLATFORMS[name].checks?.()) ?? {};
    const checks = shared.filter((check) => check.name in needs);
    const own = checkHost?.(context.host, false).then((detail) => ({ detail }));
    if (own) checks.push(await toCheck(os_type, own));
    const status = checks.some((check) => check.status === 'failed') ? 'unavailable' : 'ready';
    return [name, { description, os_type, status, untested, checks }];
  });
  return Object.fromEntries(await Promise.all(entries)) as Record<PlatformName, PlatformInfo>;
}

async function checkStore({ host, store }: Context): ReturnType<HostCheck> {
  const count = (await store.names()).size;
  const { bavail, bsize } = await statfs(host.paths.dataFolder('.'));
  const detail = `${host.paths.data}: ${count} ${count === 1 ? 'image' : 'images'}, ${formatSize(bavail * bsize)} free`;
  if (bavail * bsize >= ROOM_WANTED) return { detail };
  return { detail, warning: true, fix: `Free ${formatSize(ROOM_WANTED)}, or point XDG_DATA_HOME at a larger disk.` };
}

function toCheck(name: string, finding: ReturnType<HostCheck>): Promise<Check> {
  return finding.then(
    ({ warning, ...found }): Check => ({ name, status: warning ? 'warning' : 'ok', ...found }),
    (error): Check => {
      const { hint, output } = detailsOf(error);
      return { name, status: 'failed', detail: [messageOf(error), output].filter(Boolean).join(': '), fix: hint };
    },
  );
}
