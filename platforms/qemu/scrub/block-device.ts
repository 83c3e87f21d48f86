import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { rm } from 'node:fs/promises';
import type { Socket } from 'node:net';
import { constants } from 'node:os';
import { basename, dirname, join } from 'node:path';
import { ByteReader } from '../../../host/byte-reader.js';
import { GiltError } from '../../../host/errors.js';
import { randomId } from '../../../host/files.js';
import { OutputLines } from '../../../host/output-lines.js';
import { requireProgram } from '../../../host/programs.js';
import { tryConnect } from '../../../host/sockets.js';
import { GiB } from '../../../host/units.js';
import { poll, within } from '../../../host/waiting.js';
import type { DiskTools } from '../../../registry/formats/flat-disk.js';
import { piecesOf, type Range } from './ranges.js';

const NBD = { read: 0, write: 1, flush: 3, writeZeroes: 6, requestMagic: 0x25609513 };
/** Fixed newstyle with no padding, then the option that asks for the export with no name. */
const GREETING = Buffer.concat([Buffer.of(0, 0, 0, 3), Buffer.from('IHAVEOPT'), Buffer.of(0, 0, 0, 1, 0, 0, 0, 0)]);
const ANSWER_TIMEOUT_MS = 600_000;
/** qemu-nbd exits when its one client leaves. This ends it if gilt is killed before it has become that client. */
const GUARDED = 'exec 3<&0; { read -r _ <&3 || kill $$; } 2>&- & exec "$0" "$@"';
const QEMU_NBD = { name: 'qemu-nbd', purpose: "clear deleted data from a VM's disk", apt: 'qemu-utils', brew: 'qemu' };

/** What a guest would see of a QCOW2 chain, through qemu-nbd. Make one call at a time. */
export class BlockDevice implements AsyncDisposable {
  size = 0;
  readonly #socket: Socket;
  readonly #reader: ByteReader;
  readonly #ended: Promise<unknown>;
  readonly #errors: OutputLines;
  readonly #signal: AbortSignal | undefined;

  private constructor(socket: Socket, ended: Promise<unknown>, errors: OutputLines, signal: AbortSignal | undefined) {
    this.#socket = socket.on('error', () => {});
    this.#reader = new ByteReader(socket);
    this.#ended = ended;
    this.#errors = errors;
    this.#signal = signal;
  }

  static async open({ host, signal }: DiskTools, file: string, access: 'read' | 'write'): Promise<BlockDevice> {
    const path = join(host.paths.runtimeFolder(), `${randomId()}.nbd`);
    const flags = [
      '--format=qcow2',
      '--cache=unsafe',
      `--socket=${path}`,
      ...(access === 'read' ? ['--read-only'] : []),
    ];
    const server = spawn('/bin/sh', ['-c', GUARDED, requireProgram(QEMU_NBD, host.env), ...flags, basename(file)], {
      env: host.env,
      cwd: dirname(file),
      stdio: ['pipe', 'ignore', 'pipe'],
    });
    const [ended, errors] = [once(server, 'close'), server.stderr.pipe(new OutputLines())];
    try {
      const socket = await poll({ what: 'qemu-nbd to start', timeoutMs: 60_000, signal }, async () => {
        if (server.exitCode === null) return tryConnect(path);
        throw new GiltError('program-failed', 'qemu-nbd failed', { output: errors.tail() });
      });
      const device = new BlockDevice(socket, ended, errors, signal);
      await device.#take(18);
      socket.write(GREETING);
      device.size = Number((await device.#take(10)).readBigUInt64BE());
      return device;
    } catch (error) {
      server.kill('SIGKILL');
      throw error;
    } finally {
      server.stdin.on('error', () => {}).end('\n');
      await rm(path, { force: true });
    }
  }

  /** What lies past the end reads as zeros, as it does for a larger layer over this disk. */
  async read(start: number, length: number): Promise<Buffer> {
    const present = Math.max(0, Math.min(length, this.size - start));
    if (present > 0) await this.#ask(NBD.read, start, present);
    const data = present > 0 ? await this.#take(present) : Buffer.alloc(0);
    return present === length ? data : Buffer.concat([data], length);
  }

  write(start: number, data: Buffer): Promise<void> {
    return this.#ask(NBD.write, start, data.length, data);
  }

  /** Whole clusters then take no room. */
  async zero(range: Range): Promise<void> {
    for (const { start, end } of piecesOf(range, GiB)) await this.#ask(NBD.writeZeroes, start, end - start);
  }

  flush(): Promise<void> {
    return this.#ask(NBD.flush, 0, 0);
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.#socket.destroy();
    await within({ what: 'qemu-nbd to exit', timeoutMs: ANSWER_TIMEOUT_MS }, this.#ended);
  }

  async #ask(command: number, start: number, length: number, data?: Buffer): Promise<void> {
    const request = Buffer.alloc(28);
    request.writeUInt32BE(NBD.requestMagic);
    request.writeUInt32BE(command, 4);
    request.writeBigUInt64BE(BigInt(start), 16);
    request.writeUInt32BE(length, 24);
    this.#socket.write(request);
    if (data) this.#socket.write(data);
    const errno = (await this.#take(16)).readUInt32BE(4);
    if (errno === 0) return;
    const reason = errno === constants.errno.ENOSPC ? 'No space left on device' : `error ${errno}`;
    throw new GiltError('program-failed', `qemu-nbd could not use the disk at byte ${start}: ${reason}`);
  }

  async #take(length: number): Promise<Buffer> {
    const deadline = { what: 'qemu-nbd', timeoutMs: ANSWER_TIMEOUT_MS, signal: this.#signal };
    const data = await within(deadline, this.#reader.take(length));
    if (data) return data;
    throw new GiltError('program-failed', 'qemu-nbd ended early', { output: this.#errors.tail() });
  }
}
