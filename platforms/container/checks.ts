import { checkUplink } from '../../machine/network/check.js';
import type { HostCheck } from '../platform.js';
import { bootstrapImage, hostHasMmdebstrap } from './debian-tools.js';
import { Engine, OWN_PODMAN } from './engine.js';

export const CONTAINER_CHECKS: Record<string, HostCheck> = {
  async engine(host) {
    const engine = await Engine.find(host);
    const { kind, version } = await engine.facts();
    const where = engine.address === OWN_PODMAN ? "as gilt's own service" : `at ${engine.address}`;
    return { detail: `${kind === 'docker' ? 'Docker' : 'Podman'} ${version} ${where}` };
  },
  network: checkUplink,
  mmdebstrap: async (host) => ({
    detail: (await hostHasMmdebstrap(host)) ? 'On this host' : `In a container of ${bootstrapImage(host)}`,
  }),
};
