import { readFileSync } from 'node:fs';
import type { Socket } from 'node:net';
import type { Host } from '../../host/host.js';
import { packageFile } from '../../host/package-files.js';
import { requireProgram, startDetached } from '../../host/programs.js';
import type { Network } from '../../machine/driver.js';
import type { Hardware } from '../../registry/settings.js';

/** What stands behind the guest's network card. All but passt let the host connect to the guest. */
export type Uplink = 'none' | 'passt' | 'filtered-slirp' | 'slirp' | 'offline';

export const UPLINK_NOTICES: Partial<Record<Uplink, string>> = {
  slirp: "On this system a VM can reach the host's loopback ports. Pass --network none to prevent that.",
  offline: 'This host has no default route, so the VM reaches nothing outside.',
};

export function chooseUplink({ env }: Host, network: Network, isReachedOverIt = false): Uplink {
  if (network === 'none') return isReachedOverIt ? 'offline' : 'none';
  if (process.platform !== 'linux') return 'slirp';
  requireProgram('perl', env);
  if (isReachedOverIt || env.GILT_VM_NETWORK === 'slirp') return 'filtered-slirp';
  // passt refuses to start without one.
  if (!/^\S+\t00000000\t/m.test(readFileSync('/proc/net/route', 'utf8'))) return 'offline';
  requireProgram('passt', env);
  return 'passt';
}

export function uplinkArguments(uplink: Uplink, nic: Hardware['nic']): string[] {
  if (uplink === 'none') return [];
  const cardOn = (netdev: string): string[] => [
    '-device',
    `${nic === 'virtio' ? 'virtio-net-pci' : nic},netdev=${netdev},mac=52:54:00:67:69:6c,romfile=`,
  ];
  const backend = uplink === 'passt' ? 'socket,fd=3' : `user,ipv6=off${uplink === 'offline' ? ',restrict=on' : ''}`;
  const outside = ['-netdev', `${backend},id=uplink`];
  if (uplink !== 'filtered-slirp') return [...outside, ...cardOn('uplink')];
  // The card's frames leave QEMU for the filter, and come back in to a hub that slirp is on.
  const netdevs = [
    'socket,fd=3,id=card',
    'socket,fd=4,id=filtered',
    'hubport,hubid=0,id=in,netdev=filtered',
    'hubport,hubid=0,id=out,netdev=uplink',
  ];
  return [...outside, ...netdevs.flatMap((netdev) => ['-netdev', netdev]), ...cardOn('card')];
}

/** Starts the filter if the uplink has one, and returns QEMU's ends of its sockets. It exits when they close. */
export function startUplink({ env }: Host, uplink: Uplink, logFile: string): Socket[] {
  if (uplink !== 'passt' && uplink !== 'filtered-slirp') return [];
  const args = [packageFile('platforms/qemu/frame-filter.pl'), ...(uplink === 'passt' ? passtCommand(env) : [])];
  const channels: 'pipe'[] = uplink === 'passt' ? ['pipe'] : ['pipe', 'pipe'];
  return startDetached(requireProgram('perl', env), args, { env, logFile, channels }).stdio.slice(3) as Socket[];
}

function passtCommand(env: NodeJS.ProcessEnv): string[] {
  // The same addresses on every host and network, since a woken guest keeps those that it was saved with.
  const addresses = '--address 10.0.2.15 --netmask 24 --gateway 10.0.2.2 --mac-addr 52:55:0a:00:02:02';
  const args = `--foreground --quiet --fd 3 --ipv4-only --no-map-gw --dns-forward 10.0.2.3 ${addresses}`;
  return [requireProgram('passt', env), ...args.split(' ')];
}
