// Runs inside test-network.sh, with a store whose services are not running. Starts the control API and an overlay with
// a forwarded port and no token, and prints what a second overlay reaches of them.
import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { promisify } from 'node:util';

const [cli, ...images] = process.argv.slice(2);
const gilt = async (...args) => (await promisify(execFile)(process.execPath, [cli, ...args])).stdout;
const greeter = `
  use IO::Socket::INET;
  my $server = IO::Socket::INET->new(LocalPort => 7000, Listen => 9) or die;
  exit if fork;
  close STDOUT; close STDERR;
  print { $server->accept } "hello" while 1`;

createServer((client) => client.destroy()).listen(7001, '198.51.100.1');
const server = spawn(process.execPath, [cli, 'serve', '--port', '7002'], { stdio: ['ignore', 'pipe', 'inherit'] });
await once(server.stdout, 'data');
const seen = {};
try {
  const ports = ['--port', '7000:7003', '--serve', '--no-auth', '--api-port', '7004'];
  await gilt('overlay', 'start', images[0], '--name', 'target', ...ports);
  await gilt('overlay', 'exec', 'target', '--', 'perl', '-e', greeter);
  seen.host = [
    (await fetch('http://127.0.0.1:7002/v1/images')).status,
    `${(await once(connect(7003, '127.0.0.1'), 'data'))[0]}`,
    (await fetch('http://127.0.0.1:7004/status')).status,
  ];
  const hosts = ['127.0.0.1', '0.0.0.0', '10.0.2.2', '10.0.2.3', '198.51.100.1'];
  const targets = [
    '198.51.100.1:7001',
    ...hosts.flatMap((host) => [7002, 7003, 7004].map((port) => `${host}:${port}`)),
  ];
  const probe = readFileSync(new URL('probe.pl', import.meta.url), 'utf8');
  for (const image of images)
    seen[image] = (await gilt('run', image, '--user', 'root', '--', 'perl', '-e', probe, ...targets))
      .trim()
      .split('\n');
} finally {
  await gilt('overlay', 'remove', '--all');
  server.kill();
  await once(server, 'exit');
}
console.log(JSON.stringify(seen));
process.exit(0);
