// Runs inside test-network.sh: serves a resolver and two ports, and has a guest print which of them it reaches.
import { spawn } from 'node:child_process';
import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { createServer } from 'node:net';

const [uid, gid, cli, image] = process.argv.slice(2);

const resolver = createSocket('udp4').bind(53, '127.0.0.53');
resolver.on('message', (query, { address, port }) => {
  const question = query.subarray(12, query.indexOf(0, 12) + 5);
  const isForAddress = question.at(-3) === 1;
  const header = [query[0], query[1], 0x81, 0x80, 0, 1, 0, Number(isForAddress), 0, 0, 0, 0];
  const answer = isForAddress ? [0xc0, 12, 0, 1, 0, 1, 0, 0, 0, 60, 0, 4, 198, 51, 100, 1] : [];
  resolver.send(Buffer.from([...header, ...question, ...answer]), port, address);
});
createServer((client) => client.destroy()).listen(7001, '198.51.100.1');
createServer((client) => client.destroy()).listen(7002, '127.0.0.1');

const probe = `
  use IO::Socket::INET;
  print "resolved ", inet_ntoa(inet_aton("host.example")), "\\n";
  for (qw(198.51.100.1:7001 198.51.100.1:7002 10.0.2.2:7002 10.0.2.3:7002)) {
    print "reached $_\\n" if IO::Socket::INET->new(PeerAddr => $_, Timeout => 3);
  }`;
const options = { uid: Number(uid), gid: Number(gid), stdio: 'inherit' };
const [code] = await once(spawn(process.execPath, [cli, 'run', image, '--', 'perl', '-e', probe], options), 'exit');
process.exit(code);
