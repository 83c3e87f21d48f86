import { requireProgram } from '../../host/programs.js';
import { requireUplink } from '../../machine/network/uplink.js';
import type { HostCheck } from '../platform.js';
import { Engine, OWN_PODMAN } from './engine.js';

export const CONTAINER_CHECKS: Record<string, HostCheck> = {
  async engine(host) {
    const engine = await Engine.find(host);
    const { kind, version } = await engine.facts();
    const where = engine.address === OWN_PODMAN ? "as gilt's own service" : `at ${engine.address}`;
    return { detail: `${kind === 'docker' ? 'Docker' : 'Podman'} ${version} ${where}` };
  },
  network: async (host) => ({ detail: requireUplink(host) }),
  mmdebstrap: async ({ env }) => ({ detail: requireProgram('mmdebstrap', env) }),
};
