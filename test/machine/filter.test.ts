import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import { expect, it } from 'vitest';
import { packageFile } from '../../host/package-files.js';

// The filter alone, with this test at both of its ends. Nothing here makes a connection.

const [TCP, UDP, ICMP] = [6, 17, 1];
const [SYN, RST, ACK] = [2, 4, 16];

function frameTo(target, { protocol = TCP, flags = SYN, fragment = 0, type = 0x800 } = {}) {
  const [address, port = 0] = target.split(':');
  const frame = Buffer.alloc(4 + 14 + 20 + 20);
  frame.writeUInt32BE(frame.length - 4);
  frame.writeUInt16BE(type, 16);
  frame.set([0x45, 0, 0, 40, 0, 0, fragment >> 8, fragment & 255, 64, protocol, 0, 0, 10, 0, 2, 15], 18);
  frame.set(address.split('.').map(Number), 34);
  frame.writeUInt16BE(40_000, 38);
  frame.writeUInt16BE(Number(port), 40);
  frame.writeUInt32BE(0xffffffff, 42);
  frame.set([0x50, flags], 50);
  return frame;
}

/** What the filter passed on, what it answered, and what it logged. */
async function filter(frames, ...settings) {
  const args = [packageFile('machine/network/filter.pl'), 'subnet=10.0.2', ...settings, '--'];
  const child = spawn('perl', args, { stdio: ['ignore', 'ignore', 'pipe', 'pipe', 'pipe'] });
  const [, , errors, guest, uplink] = child.stdio;
  const [log, answers] = [text(errors), guest.toArray()];
  // This one always passes, and so marks the end.
  const last = frameTo('0.0.0.0', { type: 0x806 });
  guest.write(Buffer.concat([...frames, last]));
  let passed = Buffer.alloc(0);
  uplink.on('data', (chunk) => (passed = Buffer.concat([passed, chunk])));
  while (!passed.includes(last)) await once(uplink, 'data');
  guest.end();
  return {
    passed: frames.filter((frame) => passed.includes(frame)),
    answers: Buffer.concat(await answers),
    log: await log,
  };
}

async function reached(targets, allow = '', options = {}) {
  const frames = targets.map((target) => frameTo(target, options));
  const { passed } = await filter(frames, `allow=${allow}`);
  return targets.filter((_, index) => passed.includes(frames[index]));
}

const PUBLIC = [
  '9.255.255.255',
  '11.0.0.0',
  '100.63.255.255',
  '100.128.0.0',
  '169.253.0.1',
  '172.15.255.255',
  '172.32.0.0',
  '223.1.1.1',
];
const PRIVATE = [
  '10.0.0.1',
  '10.255.255.255',
  '100.64.0.0',
  '100.127.255.255',
  '172.16.0.1',
  '172.31.255.255',
  '192.168.1.1',
];
const GUARDED = ['169.254.169.254', '169.254.0.1', '100.100.100.200', '168.63.129.16', '192.0.0.192', '10.0.2.2'];
const NOWHERE = ['127.0.0.1', '0.0.0.0', '10.0.2.3', '10.0.2.4', '255.255.255.255'];
const ALL = [...PUBLIC, ...PRIVATE, ...GUARDED, ...NOWHERE].map((address) => `${address}:80`);
const at80 = (addresses) => addresses.map((address) => `${address}:80`);

it.each([TCP, UDP, ICMP])('passes protocol %i to public addresses only', async (protocol) => {
  expect(await reached([...ALL, '224.0.0.251:80', '240.0.0.1:80'], '', { protocol })).toEqual(at80(PUBLIC));
});

it('opens link-local and loopback addresses only to a target that lies among them', async () => {
  expect(await reached(ALL, '0.0.0.0/0')).toEqual(at80([...PUBLIC, ...PRIVATE]));
  expect(await reached(at80(GUARDED), 'localhost,10.0.0.0/8,169.0.0.0/8')).toEqual([]);
  expect(await reached(at80(GUARDED), '169.254.169.254')).toEqual(['169.254.169.254:80']);
  expect(await reached(at80(GUARDED), '169.254.0.0/16:80')).toEqual(at80(GUARDED.slice(0, 2)));
  expect(await reached(['10.0.2.2:80', '10.0.2.2:81', '127.0.0.1:80'], '127.0.0.1:80')).toEqual(['10.0.2.2:80']);
});

it('keeps to the port and the range of a target, which a fragment cannot get around', async () => {
  const targets = ['10.1.2.3:443', '10.1.2.3:80', '10.2.0.1:443', '192.168.0.9:22'];
  expect(await reached(targets, '10.1.0.0/16:443,192.168.0.9')).toEqual(['10.1.2.3:443', '192.168.0.9:22']);
  for (const fragment of [0x2000, 1])
    expect(await reached(targets, '10.1.0.0/16:443,192.168.0.9', { fragment })).toEqual(['192.168.0.9:22']);
});

it('passes DNS and DHCP, and no IPv6', async () => {
  const services = ['10.0.2.3:53', '255.255.255.255:67'];
  expect(await reached([...services, '10.0.2.2:53', '10.0.2.3:54'], '', { protocol: UDP })).toEqual(services);
  expect(await reached(ALL, '0.0.0.0/0', { type: 0x86dd })).toEqual([]);
});

it("lets a guest answer the host through QEMU's network, and open nothing there", async () => {
  const frames = [
    frameTo('10.0.2.2:80', { flags: SYN | ACK }),
    frameTo('10.0.2.2:80'),
    frameTo('10.0.2.4:80', { flags: ACK }),
  ];
  expect((await filter(frames, 'slirp=1')).passed).toEqual([frames[0]]);
});

it('answers a refused connection with a reset, and names each target once, up to a limit', async () => {
  const { answers, log } = await filter([
    frameTo('169.254.169.254:80'),
    frameTo('169.254.169.254:80'),
    frameTo('10.0.2.2:22'),
  ]);
  expect([answers.readUInt8(51), answers.readUInt32BE(46), [...answers.subarray(30, 34)]]).toEqual([
    RST | ACK,
    0,
    [169, 254, 169, 254],
  ]);
  expect(log.match(/--allow .*/g)).toEqual(['--allow 169.254.169.254:80', '--allow 127.0.0.1:22']);
  const scan = await filter(Array.from({ length: 1000 }, (_, index) => frameTo(`10.9.9.9:${index + 1}`)));
  expect(scan.log.trim().split('\n').slice(200)).toEqual(['gilt: further refused connections are not listed']);
});
