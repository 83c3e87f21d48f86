import { once } from 'node:events';
import { connect, type Socket } from 'node:net';
import { unless } from './errors.js';

export const LOOPBACK = '127.0.0.1';

/** Connects to a Unix socket, or returns nothing when nobody listens there. */
export async function tryConnect(path: string): Promise<Socket | undefined> {
  const socket = connect(path);
  return (await unless(once(socket, 'connect'), 'ENOENT', 'ECONNREFUSED', 'ECONNRESET', 'EAGAIN')) && socket;
}

/** `host` is a name or an address, with or without a URL's brackets. */
export function isLoopback(host: string): boolean {
  return /^(localhost|::1|\[::1\]|127(\.\d+){3})$/.test(host);
}
