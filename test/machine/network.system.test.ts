import { beforeAll, expect, inject, it } from 'vitest';
import { stopServices } from '../../scripts/scratch-stores.js';
import { lendHello } from '../support/lending.js';
import { inTestNetwork } from '../support/network.js';
import { openStore } from '../support/system.js';

const PUBLIC = '198.51.100.2:7001';
const [NAMED, SHARED, LOOPBACK] = ['private.example:7001', '100.64.0.2:7002', '10.0.2.2:7002'];
/** A server listens at each, but for the last three. The host's own addresses end in 1. */
const TARGETS = [
  PUBLIC,
  NAMED,
  SHARED,
  LOOPBACK,
  '192.168.77.2:7002',
  '192.168.77.1:7001',
  '198.51.100.1:7001',
  '10.0.2.2:7001',
  '10.0.2.3:7001',
  '127.0.0.1:7001',
  '0.0.0.0:7001',
];
const ALLOWED = [PUBLIC, NAMED, SHARED, LOOPBACK];

/** A VM's root can also send packets that it makes by hand. */
const answersOf = (targets, isVm) =>
  ['connected', ...(isVm ? ['answered'] : [])].flatMap((verb) => targets.map((target) => `${verb} ${target}`));

const seen = {};
beforeAll(async () => {
  const store = await openStore({ name: 'neighbours', engine: 'podman' });
  await lendHello(store, 'box');
  await lendHello(store, 'vm', 'linux-qemu');
  // They must run in the namespace, with the guests.
  await stopServices(store.env);
  Object.assign(seen, JSON.parse((await inTestNetwork(store, 'neighbours.js', inject('docker'), ...TARGETS))[0]));
});

// `slirp` is a container behind QEMU's user network, as on macOS.
it.each(['podman', 'docker', 'slirp', 'qemu'])(
  'lets a guest on %s reach public addresses and what is allowed, and refuses the rest at once',
  (kind) => {
    expect(seen[kind]).toEqual({
      usual: answersOf([PUBLIC], kind === 'qemu'),
      echoed: ['5000000'],
      log: expect.stringMatching(/--allow 192\.168\.77\.2:7001\n(.*\n)*.*--allow 127\.0\.0\.1:7002\n/),
      allowed: answersOf(ALLOWED, kind === 'qemu'),
    });
  },
);

it('resets a fork while the host has no default route, and gives a standby from that time the usual network', () => {
  expect([seen.fork, seen.standby]).toEqual([answersOf(ALLOWED, true), answersOf([PUBLIC], true)]);
});
