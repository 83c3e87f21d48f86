import { once } from 'node:events';
import { createReadStream, createWriteStream } from 'node:fs';
import { createServer } from 'node:net';
import { pipeline } from 'node:stream/promises';
import type { Qmp } from './qmp.js';
import type { Vm } from './vm.js';

/** `x-ignore-shared` leaves the memory out of the stream: it is in its own file already. */
const CAPABILITIES = { capabilities: ['x-ignore-shared', 'events'].map((capability) => ({ capability, state: true })) };

/** Stops the guest and writes the state of its devices to `file`. */
export async function saveDevices(vm: Vm, qmp: Qmp, file: string): Promise<void> {
  const server = createServer().listen(vm.socketPath('state'));
  try {
    await once(server, 'listening');
    const saved = once(server, 'connection').then(([socket]) => pipeline(socket, createWriteStream(file)));
    const migrate = async (): Promise<void> => {
      await qmp.execute('stop');
      await qmp.execute('migrate-set-capabilities', CAPABILITIES);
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
  await qmp.execute('migrate-set-capabilities', CAPABILITIES);
  await qmp.execute('migrate-incoming', { uri: `unix:${vm.socketPath('state')}` });
  // QEMU hangs up once it has read enough, or when it fails. Its own report says which.
  pipeline(createReadStream(file, { highWaterMark: 1 << 20 }), await vm.connect('state')).catch(() => {});
  await qmp.migrationEnd();
  await qmp.execute('cont');
}
