import { guestScript, shell } from '../../machine/transport.js';
import { isForeign, type Settings } from '../../registry/settings.js';
import { LINUX } from '../container/linux-system.js';
import { Agent } from './agent.js';
import { foreignGuest } from './foreign/guest.js';
import { ServedLinux } from './foreign/served-linux.js';
import { type VmGuest, waitingFor } from './guests.js';

export function linuxGuest(settings: Settings): VmGuest {
  const common = { system: LINUX, quirks: {} };
  if (isForeign(settings))
    return { ...common, ...foreignGuest(settings, (client, password) => new ServedLinux(client, password)) };
  return {
    ...common,
    agent: (vm) => new Agent(vm),
    waitForBoot: waitingFor('the boot', () =>
      shell(guestScript('wait-for-boot.sh'), `${settings.resources.processes ?? ''}`),
    ),
    settle: waitingFor('the guest to settle', () => ['perl', '-e', guestScript('settle.pl')]),
  };
}
