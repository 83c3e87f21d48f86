import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:net';
import { onTestFinished } from 'vitest';
import { asRoot } from '../../scripts/private-docker.js';

/** A port here that leads to `port` on the loopback of a process's network namespace, until the test ends. */
export async function relayInto(pid, port) {
  const script = `const s = net.connect(${port}, '127.0.0.1').on('close', process.exit); process.stdin.pipe(s).pipe(process.stdout)`;
  const clients = new Set();
  const server = createServer((client) => {
    const far = spawn(...asRoot('nsenter', '--target', pid, '--net', process.execPath, '-e', script));
    clients.add(client.on('error', () => {}).on('close', () => far.stdin.end()));
    client.pipe(far.stdin.on('error', () => {}));
    far.stdout.pipe(client);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => {
    server.close();
    for (const client of clients) client.destroy();
  });
  return server.address().port;
}
