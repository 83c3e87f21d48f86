import { once } from 'node:events';
import { createReadStream, createWriteStream } from 'node:fs';
import { createServer } from 'node:net';
import { pipeline } from 'node:stream/promises';
import type { Qmp } from './qmp.js';
import type { Vm } from './vm.js';

const MEMORY_TIMEOUT_MS = 1_800_000;
/** The default is 128 MiB a second. */
const UNLIMITED = { 'max-bandwidth': 2 ** 40 };

/** `x-ignore-shared` leaves the memory out of the stream, for when it is in its own file already. */
function setCapabilities(qmp: Qmp, { withMemory }: { withMemory: boolean }): Promise<unknown> {
  const capabilities = [
    { capability: 'x-ignore-shared', state: !withMemory },
    { capability: 'events', state: true },
  ];
  return qmp.execute('migrate-set-capabilities', { capabilities });
}

/** Stops the guest and writes the state of its devices to `file`. */
export async function saveDevices(vm: Vm, qmp: Qmp, file: string, { withMemory = false } = {}): Promise<void> {
  const server = createServer().listen(vm.socketPath('state'));
  try {
    await once(server, 'listening');
    const saved = once(server, 'connection').then(([socket]) => pipeline(socket, createWriteStream(file)));
    const migrate = async (): Promise<void> => {
      await qmp.execute('stop');
      await setCapabilities(qmp, { withMemory });
      await qmp.execute('migrate-set-parameters', UNLIMITED);
      await qmp.execute('migrate', { uri: `unix:${vm.socketPath('state')}` });
      await qmp.migrationEnd();
    };
    await Promise.all([saved, migrate()]);
  } finally {
    server.close();
  }
}

/** Loads what `saveDevices` wrote into a QEMU that waits for it, and lets the guest run. */
export async function restoreDevices(vm: Vm, qmp: Qmp, file: string): Promise<void> {
  await Promise.all([
    setCapabilities(qmp, { withMemory: false }),
    // The guest has not moved to another switch. With no round at all, QEMU 7.2 crashes when the card is next reset.
    qmp.execute('migrate-set-parameters', { 'announce-rounds': 1 }),
    qmp.execute('migrate-incoming', { uri: `unix:${vm.socketPath('state')}` }),
  ]);
  // QEMU hangs up once it has read enough, or when it fails. Its own report says which.
  pipeline(createReadStream(file, { highWaterMark: 1 << 20 }), await vm.connect('state')).catch(() => {});
  await qmp.migrationEnd();
  await qmp.execute('cont');
}

/** Sends all of a stopped guest to a QEMU that waits for it, and lets it run there. */
export async function copyMemory(source: Qmp, target: Vm, signal: AbortSignal | undefined): Promise<void> {
  using receiver = await target.qmp();
  const uri = `unix:${target.socketPath('memory')}`;
  for (const qmp of [source, receiver]) await setCapabilities(qmp, { withMemory: true });
  await receiver.execute('migrate-incoming', { uri });
  await source.execute('migrate-set-parameters', UNLIMITED);
  await source.execute('migrate', { uri });
  const cancel = (): void => void target.destroy().catch(() => {});
  signal?.addEventListener('abort', cancel);
  // The source must have ended its part before it can go on, also after a failure.
  const results = await Promise.allSettled([source, receiver].map((qmp) => qmp.migrationEnd(MEMORY_TIMEOUT_MS)));
  signal?.removeEventListener('abort', cancel);
  signal?.throwIfAborted();
  for (const result of results) if (result.status === 'rejected') throw result.reason;
  await receiver.execute('cont');
}
