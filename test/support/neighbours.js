// Runs inside test-network.sh. Serves a resolver and two ports, and prints as JSON what guests of each kind reach.
import { spawn } from 'node:child_process';
import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { Gilt } from '../../dist/index.js';

const [uid, gid, , docker, ...targets] = process.argv.slice(2);
const NAMES = { 'private.example': [192, 168, 77, 2], 'rebound.example': [127, 0, 0, 1] };

const resolver = createSocket('udp4').bind(53, '127.0.0.53');
resolver.on('message', (query, { address, port }) => {
  const question = query.subarray(12, query.indexOf(0, 12) + 5);
  const name = question.toString('latin1', 1, question.length - 5).replace(/[^a-z]/g, '.');
  const answer = question.at(-3) === 1 && NAMES[name] ? [0xc0, 12, 0, 1, 0, 1, 0, 0, 0, 60, 0, 4, ...NAMES[name]] : [];
  const header = [query[0], query[1], 0x81, 0x80, 0, 1, 0, Number(answer.length > 0), 0, 0, 0, 0];
  resolver.send(Buffer.from([...header, ...question, ...answer]), port, address);
});
for (const port of [7001, 7002]) createServer((client) => client.destroy()).listen(port, '0.0.0.0');

const probe = readFileSync(new URL('probe.pl', import.meta.url), 'utf8');
const ECHO = `
  use IO::Socket::INET;
  my $socket = IO::Socket::INET->new("198.51.100.2:7002") or die $@;
  if (!fork) { print $socket "x" x 50_000 for 1 .. 100; exit }
  my $count; $count += sysread($socket, $_, 65536) || die while $count < 5e6;
  print $count;`;
const ALLOW = ['private.example:7001', 'rebound.example', '100.64.0.0/24', '127.0.0.1:7002'];

async function perl(overlay, script, args = []) {
  const { stdout, stderr } = await overlay.exec(['perl', '-e', script, ...args], { user: 'root', timeoutMs: 200_000 });
  return `${stdout}${stderr}`.trim().split('\n');
}

async function look(gilt, image) {
  const [usual, allowed] = [await gilt.overlays.start(image), await gilt.overlays.start(image, { allow: ALLOW })];
  const seen = { usual: await perl(usual, probe, targets), echoed: await perl(usual, ECHO), log: await usual.logs() };
  // The second reset of a container takes the one that the first has staged.
  for (const _ of [1, 2]) await allowed.reset();
  return { ...seen, allowed: await perl(allowed, probe, targets) };
}

// Root changes the routes, and the user runs gilt.
const ip = spawn('/sbin/ip', ['-batch', '-'], { stdio: ['pipe', 'ignore', 'inherit'] });
await once(resolver, 'listening');
process.setgid(Number(gid));
process.setuid(Number(uid));
async function route(verb) {
  const hasDefault = () => /^\S+\t00000000\t/m.test(readFileSync('/proc/net/route', 'utf8'));
  ip.stdin.write(`route ${verb} default via 198.51.100.2\n`);
  while (hasDefault() !== (verb === 'add')) await sleep(10);
}

const open = (env) => Gilt.open({ env });
const seen = {};
const [podman, onDocker] = [await open({}), await open({ DOCKER_HOST: docker, GILT_ENGINE: '' })];
try {
  seen.podman = await look(podman, 'box');
  seen.docker = await look(onDocker, 'box');
  seen.slirp = await look(await open({ DOCKER_HOST: docker, GILT_ENGINE: '', GILT_VM_NETWORK: 'slirp' }), 'box');
  seen.qemu = await look(podman, 'vm');
  await podman.overlays.removeAll();

  await (await podman.overlays.start('vm')).snapshot('saved');
  const fork = await podman.overlays.fork('saved', { allow: ALLOW });
  await route('delete');
  await fork.reset();
  await podman.pools.set('vm', 1);
  seen.fork = await perl(fork, probe, targets);
  await route('add');
  seen.standby = await perl(await podman.overlays.start('vm'), probe, targets);
} finally {
  await podman.pools.set('vm', 0);
  await podman.overlays.removeAll();
  await podman.snapshots.prune();
}
console.log(JSON.stringify(seen));
process.exit(0);
