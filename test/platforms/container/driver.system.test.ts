import { driverContract } from '../../machine/driver-contract.js';

const endContainer = 'echo last words >/proc/1/fd/1; kill 1';

driverContract('containers on Podman', { platform: 'linux-docker', engine: 'podman', die: endContainer });
driverContract('containers on Docker', { platform: 'linux-docker', engine: 'docker', die: endContainer });
