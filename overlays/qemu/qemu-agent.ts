import { once } from 'node:events';
import { addAbortSignal } from 'node:stream';
import type { Vm } from './vm.js';

export const QEMU_AGENT_SOCKET = 'qemu-agent';
const PING_MS = 2000;

/** Has QEMU's own guest agent run `argv` as soon as it answers. A guest may have none, so this ends with `signal`. */
export async function runByQemuAgent(vm: Vm, [path, ...arg]: string[], signal: AbortSignal): Promise<void> {
  const socket = addAbortSignal(signal, await vm.connect(QEMU_AGENT_SOCKET)).on('error', () => {});
  const pings = setInterval(() => socket.write('{"execute":"guest-ping"}\n'), PING_MS);
  await once(socket, 'data', { signal }).finally(() => clearInterval(pings));
  socket.write(`${JSON.stringify({ execute: 'guest-exec', arguments: { path, arg } })}\n`);
}
