import { type ChildProcessByStdio, spawn } from 'node:child_process';
import type { Readable, Writable } from 'node:stream';
import { ByteReader } from '../../../host/byte-reader.js';
import { GiltError } from '../../../host/errors.js';
import type { Host } from '../../../host/host.js';
import { requireProgram } from '../../../host/programs.js';
import { within } from '../../../host/waiting.js';
import { neighbours, PAGE_BYTES } from './pages.js';

const PROCESS_VM_READV: Record<string, number> = { x64: 310, arm64: 270 };
const TIMEOUT_MS = 600_000;

/** Each request is its length and a list of ranges. The answer is one byte once all are copied, and then their content. */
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
    syswrite STDOUT, '.';
    for (my $at = 0; $at < $end; ) { $at += syswrite(STDOUT, $held, $end - $at, $at) || exit 1 }
  }`;

/** Copies pages out of another process with process_vm_readv, which Node lacks and which is far quicker than /proc/PID/mem. */
export class PageReader implements Disposable {
  /** How many pages it can hold. */
  readonly room: number;
  readonly #address: number;
  readonly #helper: ChildProcessByStdio<Writable, Readable, null>;
  readonly #answers: ByteReader;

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

  /** For the memory at `address`. Nothing if the host does not let it be read. */
  static async start(host: Host, pid: number, address: number, room: number): Promise<PageReader | undefined> {
    if (!PROCESS_VM_READV[process.arch]) return undefined;
    const reader = new PageReader(host, pid, address, room);
    try {
      await reader.hold(Uint32Array.of(0));
      await reader.next(1);
      return reader;
    } catch {
      reader[Symbol.dispose]();
      return undefined;
    }
  }

  /** Resolves once it has a copy of them. All must be fetched with `next` before the next call. */
  async hold(pages: Uint32Array): Promise<void> {
    const runs = [...neighbours(pages)];
    const request = Buffer.allocUnsafe(4 + 16 * runs.length);
    request.writeUInt32LE(request.length - 4);
    for (const [at, { index, count }] of runs.entries()) {
      request.writeBigUInt64LE(BigInt(this.#address + (pages[index] as number) * PAGE_BYTES), 4 + 16 * at);
      request.writeBigUInt64LE(BigInt(count * PAGE_BYTES), 12 + 16 * at);
    }
    this.#helper.stdin.write(request);
    await this.#take(1);
  }

  next(pageCount: number): Promise<Buffer> {
    return this.#take(pageCount * PAGE_BYTES);
  }

  [Symbol.dispose](): void {
    this.#helper.kill('SIGKILL');
    this.#helper.stdout.destroy();
  }

  async #take(length: number): Promise<Buffer> {
    const bytes = await within({ what: "the machine's memory", timeoutMs: TIMEOUT_MS }, this.#answers.take(length));
    if (bytes) return bytes;
    throw new GiltError('program-failed', "Could not read the machine's memory");
  }
}
