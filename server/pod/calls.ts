import { createReadStream } from 'node:fs';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { finished, pipeline } from 'node:stream/promises';
import type { WebSocket } from 'ws';
import { z } from 'zod';
import { GiltError, hasCode } from '../../host/errors.js';
import { ifExists } from '../../host/files.js';
import { ACTIONS_FILE } from '../../overlays/actions.js';
import { Channel, type Request } from '../../overlays/remote/channel.js';
import type { Transport } from '../../overlays/transport.js';
import type { Subject } from '../gateway/subject.js';
import { parseInput } from '../http/problems.js';

/** The one machine that a process serves from inside a pod or a container. */
export interface Resident extends Subject {
  /** What its start had to tell. */
  notices: string[];
  /** It must not wait for a reset. */
  isHealthy(): Promise<boolean>;
  reset(): Promise<void>;
}

const REQUEST: z.ZodType<Request> = z.discriminatedUnion('call', [
  z.object({
    call: z.literal('run'),
    argv: z.array(z.string()).min(1),
    user: z.string(),
    env: z.record(z.string(), z.string()),
    tag: z.int().positive(),
    hasInput: z.boolean(),
  }),
  z.object({ call: z.literal('connect'), target: z.union([z.literal('screen'), z.int().min(1).max(65_535)]) }),
  z.object({ call: z.enum(['status', 'logs', 'actions', 'notices', 'reset']) }),
]);

/** The far end of a `RemoteTransport`. */
export async function answerCall(resident: Resident, socket: WebSocket): Promise<void> {
  using channel = new Channel(socket);
  const left = new AbortController();
  socket.once('close', () => left.abort());
  try {
    const request = parseInput(REQUEST, await channel.receive(), 'The request');
    if (request.call === 'connect') await relay(channel, await transportOf(resident), request.target);
    else await channel.send('result', await resultOf(request, resident, channel, left.signal));
  } catch (error) {
    await channel.fail(error);
  }
}

async function resultOf(request: Request, resident: Resident, channel: Channel, signal: AbortSignal): Promise<unknown> {
  switch (request.call) {
    case 'run':
      return run(request, await transportOf(resident), channel, signal);
    case 'status':
      return (await transportOf(resident)).status();
    case 'logs':
      return pipeline(Readable.from([await (await transportOf(resident)).logs()]), channel.writable('data'));
    case 'actions':
      return ifExists(
        pipeline(createReadStream(join((await resident.current()).folder, ACTIONS_FILE)), channel.writable('data')),
      );
    case 'notices':
      return resident.notices;
    case 'reset': {
      const hadFailed = !(await resident.isHealthy());
      await resident.reset();
      return { hadFailed };
    }
  }
}

async function run(
  { hasInput, ...command }: Request & { call: 'run' },
  transport: Transport,
  channel: Channel,
  signal: AbortSignal,
): Promise<number> {
  const [stdout, stderr] = [channel.writable('data'), channel.writable('errors')];
  const stdin = hasInput ? channel.readable() : undefined;
  // Each fails only when the client has left, which the signal tells.
  for (const stream of [stdin, stdout, stderr]) stream?.on('error', () => {});
  const exitCode = await transport.run({ ...command, stdin, stdout, stderr, signal });
  await Promise.all([stdout, stderr].map((stream) => finished(stream.end())));
  return exitCode;
}

async function relay(channel: Channel, transport: Transport, target: number | 'screen'): Promise<void> {
  const guest = (await transport.connect(target)).on('error', () => {});
  try {
    await channel.send('result', null);
    await Promise.all([pipeline(channel.readable(), guest), pipeline(guest, channel.writable('data'))]);
  } catch (cause) {
    if (!hasCode(cause, 'ECONNRESET', 'EPIPE')) throw cause;
    throw new GiltError('guest-failed', 'The guest has closed the connection', { cause });
  } finally {
    guest.destroy();
  }
}

async function transportOf(resident: Resident): Promise<Transport> {
  return (await (await resident.current()).machine()).transport;
}
