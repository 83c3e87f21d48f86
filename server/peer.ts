import { readFile } from 'node:fs/promises';
import { isIPv4, type Socket } from 'node:net';

const verdicts = new WeakMap<Socket, Promise<boolean>>();
const TABLES = ['/proc/net/tcp', '/proc/net/tcp6'];

/** Whether the other end of a loopback connection is this user's or root's. True where the system cannot tell. */
export function isOwnConnection(socket: Socket): Promise<boolean> {
  const verdict = verdicts.get(socket) ?? lookUp(socket);
  verdicts.set(socket, verdict);
  return verdict;
}

async function lookUp({
  localAddress = '',
  localPort = 0,
  remoteAddress = '',
  remotePort = 0,
}: Socket): Promise<boolean> {
  if (process.platform !== 'linux') return true;
  const [near, far] = [endPattern(localAddress, localPort), endPattern(remoteAddress, remotePort)];
  // proc(5): the two ends, the state, the queues, the timer, the retries, the user, the probes and the inode.
  const row = new RegExp(` ${far} ${near} \\S+ \\S+ \\S+ \\S+ +(\\d+) +\\d+ (\\d+) `);
  // The kernel may skip a row while others come and go.
  for (let tries = 0; tries < 3; tries++) {
    let rows = '';
    for (const table of TABLES) {
      rows += (await readFile(table, 'latin1').catch(() => '')).replace(/^.*\n/, '');
      const [, user, inode] = row.exec(rows) ?? [];
      // A socket that its program has closed has no inode, and is listed as root's.
      if (user) return inode !== '0' && [0, process.getuid?.()].includes(Number(user));
    }
    // Not even this server is listed.
    if (!rows) return true;
  }
  return false;
}

/** An address as the kernel prints it. A client with an IPv6 socket has an IPv4 address in its last four bytes. */
function endPattern(address: string, port: number): string {
  const hex = (value: number, digits: number): string => value.toString(16).toUpperCase().padStart(digits, '0');
  const plain = address.replace(/^::ffff:/, '');
  const bytes = plain.split('.').map((part) => hex(Number(part), 2));
  const host = isIPv4(plain) ? `(?:0{16}FFFF0000)?${bytes.reverse().join('')}` : '0{24}01000000';
  return `${host}:${hex(port, 4)}`;
}
