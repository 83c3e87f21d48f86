// What the Virtualization framework does for Lume: runs a guest, and serves its screen with the faults of Apple's server.
import { spawn } from 'node:child_process';
import { createCipheriv, randomInt } from 'node:crypto';
import { once } from 'node:events';
import * as fs from 'node:fs';
import { connect, createServer } from 'node:net';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

export const MACHINES = 'machines';
/** The key that VNC servers hide their passwords with. */
const STORAGE_KEY = 'e84ad660c4721ae0';
/** Version, kind of security, answer to the challenge, and the wish to share. */
const HANDSHAKE_BYTES = 12 + 1 + 16 + 1;

export function runningMachines(mac) {
  return fs.readdirSync(join(mac, MACHINES)).flatMap((address) => {
    try {
      const machine = JSON.parse(fs.readFileSync(join(mac, MACHINES, address, 'machine.json')));
      return fs.readFileSync(`/proc/${machine.pid}/cmdline`, 'utf8').includes(mac) ? machine : [];
    } catch {
      return [];
    }
  });
}

/** Resolves to whether the guest shut down by itself. It ends with this process, however that ends. */
export async function runVm(mac, bundle, config, password, log) {
  // An address for documentation, which only the stand-in for ssh knows how to reach.
  let ipAddress;
  do ipAddress = `192.0.2.${randomInt(2, 255)}`;
  while (fs.existsSync(join(mac, MACHINES, ipAddress)));
  const folder = join(mac, MACHINES, ipAddress);
  fs.mkdirSync(folder);
  const publish = (more) => {
    fs.writeFileSync(join(folder, 'next'), JSON.stringify({ ...config, pid: process.pid, bundle, folder, ...more }));
    fs.renameSync(join(folder, 'next'), join(folder, 'machine.json'));
  };
  const screen = createServer((client) => serveScreen(client, folder)).listen(0, '127.0.0.1');
  await once(screen, 'listening');
  const vncUrl = `vnc://:${password}@127.0.0.1:${screen.address().port}`;
  log('INFO', `VNC server started local=${vncUrl}`);
  publish({ vncUrl });
  fs.writeFileSync(join(bundle, 'sessions.json'), JSON.stringify({ url: vncUrl }));

  const key = Buffer.alloc(8);
  key.write(password);
  const hidden = createCipheriv('des-ede3-ecb', Buffer.from(STORAGE_KEY.repeat(3), 'hex'), null).update(key);
  fs.writeFileSync(join(folder, 'password'), hidden);
  const script = fileURLToPath(new URL('boot.sh', import.meta.url));
  const boot = ['unshare', '--mount', '--pid', '--net', '--fork', 'sh', script, bundle, folder, config.display];
  const [program, ...args] = [...(process.getuid() === 0 ? [] : ['sudo']), ...boot, process.execPath];
  const guest = spawn(program, args, { stdio: ['pipe', 'pipe', 'inherit'] });
  guest.stdout.once('data', () => publish({ vncUrl, ipAddress }));
  const [code] = await once(guest, 'exit');
  return code === 0;
}

function serveScreen(client, folder) {
  const server = connect(join(folder, 'vnc'));
  for (const [from, to] of [
    [client, server],
    [server, client],
  ])
    from
      .on('error', () => {})
      .on('close', () => to.destroy())
      .pipe(to);
  let [pending, skip, hasDesktopSize] = [Buffer.alloc(0), HANDSHAKE_BYTES, false];
  client.on('data', (chunk) => {
    pending = Buffer.concat([pending, chunk.subarray(skip)]);
    skip = Math.max(skip - chunk.length, 0);
    while (pending.length >= 4) {
      const [type] = pending;
      const length = { 2: 4 + 4 * pending.readUInt16BE(2), 3: 10, 4: 8, 5: 6 }[type];
      if (!length) return client.destroy();
      if (pending.length < length) return;
      if (type === 2) hasDesktopSize = pending.subarray(4, length).includes(Buffer.from('ffffff21', 'hex'));
      if (type === 3 && !hasDesktopSize) process.exit(133);
      if (type === 4 && pending[1]) fs.appendFileSync(join(folder, 'keys'), `${pending.readUInt32BE(4).toString(16)} `);
      pending = pending.subarray(length);
    }
  });
}
