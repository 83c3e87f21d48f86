// Runs inside test-network.sh: a guest sends numbered datagrams during a snapshot, and this prints how many came twice.
import { createSocket } from 'node:dgram';
import { on, once } from 'node:events';
import { execa } from 'execa';

const [uid, gid, cli, image] = process.argv.slice(2);
const gilt = (...args) => execa(process.execPath, [cli, ...args], { uid: Number(uid), gid: Number(gid) });
const numbers = [];
const socket = createSocket('udp4').on('message', (message) => numbers.push(Number(message)));
await once(socket.bind(7003, '198.51.100.1'), 'listening');

const sender = `
  use IO::Socket::INET;
  exit if fork;
  open STDOUT, ">/dev/null"; open STDERR, ">/dev/null";
  my $socket = IO::Socket::INET->new(PeerAddr => "198.51.100.1:7003", Proto => "udp");
  for (my $number = 0; ; $number++) { $socket->send($number); select undef, undef, undef, 0.02 }`;
const nextDatagram = () => on(socket, 'message', { signal: AbortSignal.timeout(60_000) }).next();
await gilt('overlay', 'start', image, '--name', 'sender', '--allow', '198.51.100.1:7003');
try {
  await gilt('overlay', 'exec', 'sender', '--', 'perl', '-e', sender);
  await nextDatagram();
  await gilt('overlay', 'snapshot', 'sender', 'sending');
  await nextDatagram();
  console.log(`${numbers.length - new Set(numbers).size} came twice`);
  await gilt('overlay', 'remove', 'sender');
  await gilt('overlay', 'start', '--from', 'sending', '--name', 'sender');
  await nextDatagram();
  console.log('the fork sends');
  await gilt('snapshot', 'delete', 'sending');
} finally {
  await gilt('overlay', 'remove', 'sender');
}
process.exit();
