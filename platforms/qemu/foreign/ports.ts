import { once } from 'node:events';
import { connect, type Socket } from 'node:net';
import { GiltError, hasCode } from '../../../host/errors.js';
import { lock } from '../../../host/locks.js';
import { LOOPBACK } from '../../../host/sockets.js';
import { poll } from '../../../host/waiting.js';
import { PORTS_MONITOR } from '../command-line.js';
import type { Vm } from '../vm.js';

const ANSWER_TIMEOUT_MS = 3000;
const STOPPED_TIMEOUT_MS = 120_000;
/** A guest now and then misses a connection. Nothing has been sent by then, so another try is safe. */
const TRIES = 3;

/** Connects to a port on the network card of a guest that has no agent. */
export async function connectOverNetwork(vm: Vm, guestPort: number): Promise<Socket> {
  for (let tries = 1; ; tries++) {
    try {
      return await connectOnce(vm, guestPort);
    } catch (error) {
      if (tries === TRIES || !hasCode(error, 'guest-failed')) throw error;
    }
  }
}

/** QEMU forwards a free port of the host for only as long as this takes, since any user of the host could use it. */
async function connectOnce(vm: Vm, guestPort: number): Promise<Socket> {
  await vm.failIfDead();
  using _turn = await lock(vm.socketPath(`${PORTS_MONITOR}.lock`), { what: "QEMU's monitor", timeoutMs: 120_000 });
  using qmp = await vm.qmp(PORTS_MONITOR);
  const monitor = async (line: string): Promise<string> =>
    `${await qmp.execute('human-monitor-command', { 'command-line': line })}`;
  const sockets = async (): Promise<{ state?: string; port: number }[]> => {
    const rows = /TCP\[(\w+)] +\d+ +127\.0\.0\.1 +(\d+) /g;
    return [...(await monitor('info usernet')).matchAll(rows)].map(([, state, port]) => ({
      state,
      port: Number(port),
    }));
  };
  const forwards = async (): Promise<number[]> =>
    (await sockets()).filter(({ state }) => state === 'HOST_FORWARD').map(({ port }) => port);
  const unforward = (port: number): Promise<string> => monitor(`hostfwd_remove uplink tcp:${LOOPBACK}:${port}`);
  // A process that was killed may have left one.
  for (const left of await forwards()) await unforward(left);
  const refusal = await monitor(`hostfwd_add uplink tcp:${LOOPBACK}:0-:${guestPort}`);
  const [port] = await forwards();
  if (!port) throw new GiltError('program-failed', `QEMU could not forward the port ${guestPort}: ${refusal}`);

  const socket = connect({ host: LOOPBACK, port, allowHalfOpen: true, noDelay: true }).on('error', () => {});
  try {
    await once(socket, 'connect');
    // QEMU takes the connection before the guest does, and ends it if the guest refuses.
    let silentSince = performance.now();
    await poll({ what: 'the guest', timeoutMs: STOPPED_TIMEOUT_MS }, async () => {
      const { state } = (await sockets()).find((row) => row.port === port && row.state !== 'HOST_FORWARD') ?? {};
      if (state ? state !== 'SYN_SENT' : socket.readableLength > 0) return true;
      // One that is stopped for a snapshot answers when it goes on.
      if (!((await qmp.execute('query-status')) as { running: boolean }).running) silentSince = performance.now();
      const isRefused = !state && (socket.destroyed || socket.readableEnded);
      if (isRefused || performance.now() - silentSince > ANSWER_TIMEOUT_MS) throw new Error('Refused');
      return false;
    });
    return socket;
  } catch (cause) {
    socket.destroy();
    await vm.failIfDead();
    throw new GiltError('guest-failed', `Could not connect to the guest's port ${guestPort}: nothing listens there`, {
      cause,
    });
  } finally {
    await unforward(port);
  }
}
