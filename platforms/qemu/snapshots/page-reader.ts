import { type ChildProcessByStdio, spawn } from 'node:child_process';
import { closeSync, openSync } from 'node:fs';
import type { Readable, Writable } from 'node:stream';
import { ByteReader } from '../../../host/byte-reader.js';
import { GiltError } from '../../../host/errors.js';
import type { Host } from '../../../host/host.js';
import { requireProgram } from '../../../host/programs.js';
import { within } from '../../../host/waiting.js';
import { neighbours, PAGE_BYTES, readWhole } from './pages.js';

const PROCESS_VM_READV: Record<string, number> = { x64: 310, arm64: 270 };
const TIMEOUT_MS = 600_000;

/** Each request is its length and a list of ranges. The answer is the address of their copy. */
const PROGRAM = `
  my ($call, $pid, $room) = map { $_ + 0 } @ARGV;
  my $held = "\\0";
  $held x= $room;
  my $start = unpack 'Q', pack 'p', $held;
  while (read STDIN, my $length, 4) {
    read STDIN, my $ranges, unpack 'L', $length;
    my $end = 0;
    # A call takes 1,024 ranges.
    for my $part (unpack '(a16384)*', $ranges) {
      my $bytes = 0;
      $bytes += $_ for unpack '(x8 Q)*', $part;
      my $into = pack 'Q Q', $start + $end, $bytes;
      syscall($call, $pid, $into, 1, $part, length($part) / 16, 0) == $bytes or exit 1;
      $end += $bytes;
    }
    syswrite STDOUT, pack 'Q', $start;
  }`;

/**
 * Has a helper copy pages out of another process with process_vm_readv, which Node lacks and which is far quicker than
 * /proc/PID/mem. The copy is then read from the helper's memory, since a pipe's new buffers keep the garbage collector busy.
 */
export class PageReader implements Disposable {
  /** How many pages it can hold. */
  readonly room: number;
  readonly #address: number;
  readonly #helper: ChildProcessByStdio<Writable, Readable, null>;
  readonly #answers: ByteReader;
  #helperMemory: number | undefined;
  #copyAddress = 0;

  private constructor({ env }: Host, pid: number, address: number, room: number) {
    const args = ['-e', PROGRAM, `${PROCESS_VM_READV[process.arch]}`, `${pid}`, `${room * PAGE_BYTES}`];
    this.room = room;
    this.#address = address;
    // In a group of its own, so that Ctrl-C reaches only gilt, which then reports it as that.
    this.#helper = spawn(requireProgram('perl', env), args, {
      env: {},
      detached: true,
      stdio: ['pipe', 'pipe', 'ignore'],
    });
    this.#helper.on('error', () => {}).stdin.on('error', () => {});
    this.#answers = new ByteReader(this.#helper.stdout);
  }

  /** For the memory at `address`. Nothing on a processor whose system call is not known. */
  static start(host: Host, pid: number, address: number, room: number): PageReader | undefined {
    return PROCESS_VM_READV[process.arch] ? new PageReader(host, pid, address, room) : undefined;
  }

  /** Waits until the helper has its room, and tells whether the host lets the memory be read. */
  async works(): Promise<boolean> {
    try {
      await this.hold(Uint32Array.of(0));
      this.read(0, Buffer.alloc(PAGE_BYTES));
      return true;
    } catch {
      return false;
    }
  }

  /** Resolves once it has a copy of them, in place of those it held before. */
  async hold(pages: Uint32Array): Promise<void> {
    const runs = [...neighbours(pages)];
    const request = Buffer.allocUnsafe(4 + 16 * runs.length);
    request.writeUInt32LE(request.length - 4);
    for (const [at, { index, count }] of runs.entries()) {
      request.writeBigUInt64LE(BigInt(this.#address + (pages[index] as number) * PAGE_BYTES), 4 + 16 * at);
      request.writeBigUInt64LE(BigInt(count * PAGE_BYTES), 12 + 16 * at);
    }
    this.#helper.stdin.write(request);
    const answer = await within({ what: "the machine's memory", timeoutMs: TIMEOUT_MS }, this.#answers.take(8));
    if (!answer) throw new GiltError('program-failed', "Could not read the machine's memory");
    this.#copyAddress = Number(answer.readBigUInt64LE());
  }

  /** Fills `into` from the held pages, beginning with the one at this index. */
  read(index: number, into: Buffer): void {
    this.#helperMemory ??= openSync(`/proc/${this.#helper.pid}/mem`, 'r');
    readWhole(this.#helperMemory, into, this.#copyAddress + index * PAGE_BYTES);
  }

  [Symbol.dispose](): void {
    if (this.#helperMemory !== undefined) closeSync(this.#helperMemory);
    this.#helper.kill('SIGKILL');
    this.#helper.stdout.destroy();
  }
}
