import { statfs } from 'node:fs/promises';
import { Engine, OWN_PODMAN } from '../host/engine.js';
import { detailsOf, messageOf } from '../host/errors.js';
import { requireProgram } from '../host/programs.js';
import { findQemu } from '../host/qemu.js';
import { formatSize, GiB } from '../host/units.js';
import { chooseUplink, UPLINK_NOTICES } from '../overlays/qemu/network.js';
import { PLATFORM_NAMES, type PlatformName } from '../registry/settings.js';
import type { Context } from './context.js';
import { PLATFORMS } from './platforms.js';

export interface Check {
  name: string;
  status: 'ok' | 'warning' | 'failed';
  detail: string;
  /** What mends it. */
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

type Finding = Pick<Check, 'detail' | 'fix'> & { warning?: boolean };

/** The two built-in desktops take about this much with their caches. */
const ROOM_WANTED = 10 * GiB;

const CHECKS: Record<string, (context: Context) => Promise<Finding>> = {
  async store({ host, store }) {
    const count = (await store.names()).size;
    const { bavail, bsize } = await statfs(host.paths.dataFolder('.'));
    const detail = `${host.paths.data}: ${count} ${count === 1 ? 'image' : 'images'}, ${formatSize(bavail * bsize)} free`;
    if (bavail * bsize >= ROOM_WANTED) return { detail };
    return { detail, warning: true, fix: `Free ${formatSize(ROOM_WANTED)}, or point XDG_DATA_HOME at a larger disk.` };
  },

  async engine({ host }) {
    const engine = await Engine.find(host);
    const { kind, version } = await engine.facts();
    const where = engine.address === OWN_PODMAN ? "as gilt's own service" : `at ${engine.address}`;
    return { detail: `${kind === 'docker' ? 'Docker' : 'Podman'} ${version} ${where}` };
  },

  mmdebstrap: async ({ host }) => ({ detail: requireProgram('mmdebstrap', host.env) }),

  async qemu({ host }) {
    requireProgram('qemu-img', host.env);
    const { release, accelerator, emulationReason } = await findQemu(host);
    const detail = `QEMU ${/\d+(\.\d+)+/.exec(release)?.[0]} with ${accelerator.toUpperCase()}`;
    if (!emulationReason) return { detail };
    const fix = 'VMs work, but slowly. For KVM, turn on (nested) virtualisation and run: sudo usermod -aG kvm $USER';
    return { detail: `${detail}, because ${emulationReason}`, warning: true, fix };
  },

  async 'vm-network'({ host }) {
    const notice = UPLINK_NOTICES[chooseUplink(host, 'nat')];
    return notice ? { detail: notice, warning: true } : { detail: requireProgram('passt', host.env) };
  },
};

/** What the Linux platforms need. `describePlatforms` also tells of the others. */
export function runChecks(context: Context): Promise<Check[]> {
  return Promise.all(Object.entries(CHECKS).map(([name, check]) => toCheck(name, check(context))));
}

export async function describePlatforms(context: Context): Promise<Record<PlatformName, PlatformInfo>> {
  const shared = await runChecks(context);
  const entries = PLATFORM_NAMES.map(async (name): Promise<[PlatformName, PlatformInfo]> => {
    const { description, os_type, needs, untested, checkHost } = PLATFORMS[name];
    const checks = shared.filter((check) => needs.includes(check.name));
    const own = checkHost?.(context.host, false).then((detail) => ({ detail }));
    if (own) checks.push(await toCheck(os_type, own));
    const status = checks.some((check) => check.status === 'failed') ? 'unavailable' : 'ready';
    return [name, { description, os_type, status, untested, checks }];
  });
  return Object.fromEntries(await Promise.all(entries)) as Record<PlatformName, PlatformInfo>;
}

function toCheck(name: string, finding: Promise<Finding>): Promise<Check> {
  return finding.then(
    ({ warning, ...found }): Check => ({ name, status: warning ? 'warning' : 'ok', ...found }),
    (error): Check => {
      const { hint, output } = detailsOf(error);
      return { name, status: 'failed', detail: [messageOf(error), output].filter(Boolean).join(': '), fix: hint };
    },
  );
}
