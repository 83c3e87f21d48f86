import { readFileSync } from 'node:fs';
import type { Socket } from 'node:net';
import type { Host } from '../../host/host.js';
import { packageFile } from '../../host/package-files.js';
import { requireProgram, startDetached } from '../../host/programs.js';
import type { Hardware } from '../../registry/settings.js';
import type { Network } from '../driver.js';

/** What stands behind the guest's network card. */
export type Uplink = 'none' | 'passt' | 'slirp' | 'offline';

export const UPLINK_NOTICES: Partial<Record<Uplink, string>> = {
  slirp: "On this system a VM can reach the host's loopback ports. Pass --network none to prevent that.",
  offline: 'This host has no default route, so the VM reaches nothing outside.',
};

export function chooseUplink({ env }: Host, network: Network): Uplink {
  if (network === 'none') return 'none';
  if (process.platform !== 'linux') return 'slirp';
  // passt refuses to start without one.
  if (!/^\S+\t00000000\t/m.test(readFileSync('/proc/net/route', 'utf8'))) return 'offline';
  for (const program of ['passt', 'perl'] as const) requireProgram(program, env);
  return 'passt';
}

export function uplinkArguments(uplink: Uplink, nic: Hardware['nic']): string[] {
  if (uplink === 'none') return [];
  const backend = { passt: 'socket,fd=3', slirp: 'user,ipv6=off', offline: 'user,ipv6=off,restrict=on' }[uplink];
  const card = nic === 'virtio' ? 'virtio-net-pci' : nic;
  return ['-netdev', `${backend},id=uplink`, '-device', `${card},netdev=uplink,mac=52:54:00:67:69:6c,romfile=`];
}

/** Starts passt behind a filter, and returns QEMU's end of the socket. Both exit when that closes. */
export function startPasst({ env }: Host, logFile: string): Socket {
  // The same addresses on every host and network, since a woken guest keeps those that it was saved with.
  const addresses = [
    '--address',
    '10.0.2.15',
    '--netmask',
    '24',
    '--gateway',
    '10.0.2.2',
    '--mac-addr',
    '52:55:0a:00:02:02',
  ];
  const args = [
    '--foreground',
    '--quiet',
    '--fd',
    '3',
    '--ipv4-only',
    '--no-map-gw',
    '--dns-forward',
    '10.0.2.3',
    ...addresses,
  ];
  const filtered = [packageFile('overlays/qemu/frame-filter.pl'), requireProgram('passt', env), ...args];
  return startDetached(requireProgram('perl', env), filtered, { env, logFile, channel: 'pipe' }).stdio[3] as Socket;
}
