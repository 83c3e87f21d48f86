import { once } from 'node:events';
import { connect, type Socket } from 'node:net';
import { hasCode } from './errors.js';

/** Connects to a Unix socket, or returns nothing when nobody listens there. */
export async function tryConnect(path: string): Promise<Socket | undefined> {
  const socket = connect(path);
  try {
    await once(socket, 'connect');
    return socket;
  } catch (error) {
    if (hasCode(error, 'ENOENT', 'ECONNREFUSED', 'ECONNRESET', 'EAGAIN')) return undefined;
    throw error;
  }
}

/** `host` is a name or an address, with or without a URL's brackets. */
export function isLoopback(host: string): boolean {
  return /^(localhost|::1|\[::1\]|127(\.\d+){3})$/.test(host);
}
