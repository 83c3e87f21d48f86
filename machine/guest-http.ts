import { once } from 'node:events';
import { type IncomingMessage, request } from 'node:http';
import type { Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { readAtMost } from '../host/byte-reader.js';
import { GiltError, hasCode, messageOf } from '../host/errors.js';
import { MiB } from '../host/units.js';
import { type Deadline, explainTimeout, poll } from '../host/waiting.js';

const TIMEOUT_MS = 180_000;
const MAX_REPLY_BYTES = 32 * MiB;

export interface GuestRequest {
  path: string;
  method?: 'GET' | 'PUT' | 'POST';
  /** A form is sent as multipart, and any other object as JSON. */
  body?: FormData | object;
  signal?: AbortSignal;
}

/** One request to a server inside a guest. Any failure to get an answer is `guest-failed`. */
export async function guestRequest(
  connect: () => Promise<Duplex>,
  { path, body, method = body ? 'POST' : 'GET', signal }: GuestRequest,
): Promise<{ status: number; body: Buffer }> {
  const encoded = body instanceof FormData || !body ? new Response(body) : Response.json(body);
  const content = Buffer.from(await encoded.arrayBuffer());
  const headers = { ...Object.fromEntries(encoded.headers), host: 'localhost', connection: 'close' };
  const socket = (await connect()).on('error', () => {});
  const stop = AbortSignal.any([AbortSignal.timeout(TIMEOUT_MS), ...(signal ? [signal] : [])]);
  try {
    const sent = request({ path, method, headers, signal: stop, createConnection: () => socket as Socket });
    const [reply] = (await once(sent.on('error', () => {}).end(content), 'response')) as [IncomingMessage];
    return { status: reply.statusCode ?? 0, body: await readAtMost(reply, MAX_REPLY_BYTES, 'its reply') };
  } catch (cause) {
    signal?.throwIfAborted();
    throw new GiltError('guest-failed', `The guest's server did not answer ${method} ${path}: ${messageOf(cause)}`, {
      cause,
    });
  } finally {
    socket.destroy();
  }
}

/** Polls a server that is still starting. A timeout shows the last refusal. */
export async function whileRefused<T>(deadline: Deadline, attempt: () => Promise<T | undefined | false>): Promise<T> {
  let refusal: string | undefined;
  const tolerate = (error: unknown): undefined => {
    if (!hasCode(error, 'guest-failed')) throw error;
    refusal = messageOf(error);
  };
  return poll(deadline, () => attempt().catch(tolerate)).catch(explainTimeout(async () => ({ output: refusal })));
}
