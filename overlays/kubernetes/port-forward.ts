import { once } from 'node:events';
import type { IncomingMessage } from 'node:http';
import { Duplex } from 'node:stream';
import { text } from 'node:stream/consumers';
import { type ClientOptions, WebSocket } from 'ws';
import { GiltError } from '../../host/errors.js';
import { within } from '../../host/waiting.js';
import { type Cluster, REQUEST_TIMEOUT_MS, refusal } from './cluster.js';

/** Each message starts with its channel, and a channel's first one holds only the port's number. */
const DATA = 0;
const PORT_BYTES = 2;

/**
 * A connection to a pod's port, through the API server. The library's `PortForward` neither slows a sender down nor
 * tells why it was refused.
 */
export async function forwardPort(
  cluster: Cluster,
  pod: string,
  port: number,
  isBackground?: boolean,
): Promise<Duplex> {
  const options: ClientOptions = { perMessageDeflate: false };
  await cluster.config.applyToHTTPSOptions(options).catch((cause) => Promise.reject(cluster.unreachable(cause)));
  const address = `${cluster.server}/api/v1/namespaces/${cluster.namespace}/pods/${pod}/portforward?ports=${port}`;
  const socket = new WebSocket(address, 'v4.channel.k8s.io', options).on('error', () => {});
  const stream = streamOf(socket);
  if (isBackground) socket.once('upgrade', (response) => response.socket.unref());
  const refused = once(socket, 'unexpected-response').then(async ([, response]: IncomingMessage[]) => {
    throw refusal('connect to the pod', response?.statusCode ?? 0, await text(response as IncomingMessage));
  });
  try {
    await within({ what: 'the cluster', timeoutMs: REQUEST_TIMEOUT_MS }, Promise.race([once(socket, 'open'), refused]));
    return stream;
  } catch (error) {
    stream.destroy();
    throw error instanceof GiltError ? error : cluster.unreachable(error);
  }
}

function streamOf(socket: WebSocket): Duplex {
  const stream = new Duplex({
    allowHalfOpen: false,
    read: () => socket.resume(),
    writev: (chunks, done) => socket.send(Buffer.concat([Buffer.of(DATA), ...chunks.map(({ chunk }) => chunk)]), done),
    // The protocol has no way to end one direction.
    final(done) {
      socket.close();
      done();
    },
    destroy(error, done) {
      socket.terminate();
      done(error);
    },
  });
  const opened = new Set<number | undefined>();
  socket.on('message', (message: Buffer) => {
    const channel = message[0];
    const body = message.subarray(opened.has(channel) ? 1 : 1 + PORT_BYTES);
    opened.add(channel);
    if (body.length === 0) return;
    if (channel !== DATA) stream.destroy(new Error(`${body}`));
    else if (!stream.push(body)) socket.pause();
  });
  socket.once('close', () => stream.push(null));
  return stream.on('error', () => {});
}
