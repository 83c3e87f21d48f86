import { type ChildProcessWithoutNullStreams, spawn } from 'node:child_process';
import { existsSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { Duplex, type Readable, type Writable } from 'node:stream';
import { GiltError } from '../../host/errors.js';
import { randomId, readTail } from '../../host/files.js';
import type { Host } from '../../host/host.js';
import { lastLines } from '../../host/output-lines.js';
import { packageFile } from '../../host/package-files.js';
import { requireProgram, runProgram } from '../../host/programs.js';
import type { GuestCommand } from '../../machine/transport.js';
import { ACCOUNT, macScript, quoted } from './system.js';

export const SSH = { name: 'ssh', purpose: 'reach into macOS', apt: 'openssh-client', brew: 'openssh' };
/** A guest is new, has no key that could be known, and gets nothing of the user's: no config, keys or agent. */
const OPTIONS = [
  ...['StrictHostKeyChecking=no', 'UserKnownHostsFile=/dev/null', 'GlobalKnownHostsFile=/dev/null'],
  ...['PreferredAuthentications=password,keyboard-interactive', 'NumberOfPasswordPrompts=1', 'IdentityAgent=none'],
  ...['ControlMaster=auto', 'ControlPersist=yes', 'LogLevel=ERROR'],
  ...['ConnectTimeout=10', 'ServerAliveInterval=5', 'ServerAliveCountMax=12'],
].flatMap((option) => ['-o', option]);
const CODE_LENGTH = 3;

/** The system's ssh, with one connection to a machine that all processes share. */
export class Ssh {
  readonly #host: Host;
  readonly #socket: string;
  readonly #logFile: string;

  constructor(host: Host, socket: string, logFile: string) {
    this.#host = host;
    this.#socket = socket;
    this.#logFile = logFile;
  }

  /** The exit code, or nothing when the connection failed or ended first. */
  async run(ip: string, command: GuestCommand): Promise<number | undefined> {
    const { argv, user, env, tag, stdin, stdout, stderr, signal } = command;
    signal.throwIfAborted();
    const marker = randomId();
    const variables = Object.entries({ ...env, GILT_TAG: tag }).map(([name, value]) => `${name}=${value}`);
    const words = ['/bin/sh', '-c', macScript('run.sh'), 'sh', marker, user, ...variables, '--', ...argv];
    const child = this.#spawn(['-T', ip, `exec ${quoted(words)}`]);
    const hangUp = (): void => end(child);
    signal.addEventListener('abort', hangUp);
    if (stdin) stdin.pipe(child.stdin);
    else child.stdin.end();
    try {
      const last = Buffer.from(`\xff${marker}`, 'latin1');
      const [code] = await Promise.all([copyUntil(last, child.stdout, stdout), copyUntil(last, child.stderr, stderr)]);
      return code;
    } finally {
      signal.removeEventListener('abort', hangUp);
      stdin?.unpipe(child.stdin);
      hangUp();
    }
  }

  /** ssh tells of a refusal only by exiting, so that comes as an error of the stream. */
  connect(ip: string, port: number): Duplex {
    const child = this.#spawn(['-W', `localhost:${port}`, ip]);
    const exited = new Promise((resolve) => child.once('close', resolve));
    child.stderr.resume();
    const stream = new Duplex({
      read: () => void child.stdout.resume(),
      write: (chunk, _encoding, done) => void child.stdin.write(chunk, done),
      final: (done) => void child.stdin.end(() => done()),
      destroy(error, done) {
        end(child);
        done(error);
      },
    });
    child.stdout.on('data', (chunk) => stream.push(chunk) || child.stdout.pause());
    void exited.then((code) => {
      if (code === 0) stream.push(null);
      else stream.destroy(new GiltError('guest-failed', `Could not connect to port ${port} in the guest`));
    });
    return stream;
  }

  /** What ssh itself has said lately. */
  async complaints(): Promise<string> {
    return lastLines(await readTail(this.#logFile, 1024));
  }

  /** Ends the shared connection. It would not notice for a minute that its machine is gone. */
  async close(): Promise<void> {
    if (!existsSync(this.#socket)) return;
    const args = ['-F', '/dev/null', '-S', this.#socket, '-O', 'exit', 'guest'];
    // It fails when the connection has just ended by itself.
    await runProgram(SSH, args, { env: this.#host.env, timeoutMs: 10_000 }).catch(() => {});
    await rm(this.#socket, { force: true });
  }

  #spawn(args: string[]): ChildProcessWithoutNullStreams {
    const env = { ...this.#host.env, SSH_ASKPASS: packageFile('guest/macos/askpass'), SSH_ASKPASS_REQUIRE: 'force' };
    const common = ['-F', '/dev/null', '-S', this.#socket, '-E', this.#logFile, '-l', ACCOUNT.name, ...OPTIONS];
    // Detached, so that Ctrl-C reaches gilt alone, which then kills the command in the guest.
    const child = spawn(requireProgram(SSH, env), [...common, ...args], { env, cwd: '/', detached: true });
    // Either shows as output that ends early.
    child.on('error', () => {});
    child.stdin.on('error', () => {});
    return child;
  }
}

/** The shared connection holds the pipes too, so they do not close with the process. */
function end(child: ChildProcessWithoutNullStreams): void {
  child.kill('SIGKILL');
  for (const stream of [child.stdin, child.stdout, child.stderr]) stream.destroy();
}

/** Copies what comes before `marker`, and returns the exit code that follows it. See guest/macos/run.sh. */
export async function copyUntil(marker: Buffer, source: Readable, target: Writable): Promise<number | undefined> {
  let held = Buffer.alloc(0);
  for await (const chunk of source.iterator({ destroyOnReturn: false })) {
    const data = Buffer.concat([held, chunk]);
    const found = data.indexOf(marker);
    const start = found >= 0 ? found : startOfCutMarker(marker, data);
    if (start > 0) await new Promise((resolve) => target.write(data.subarray(0, start), resolve));
    held = data.subarray(start);
    if (found >= 0 && held.length >= marker.length + CODE_LENGTH)
      return Number(held.toString('latin1', marker.length, marker.length + CODE_LENGTH));
  }
  return undefined;
}

/** Where `data` ends in what may be the first part of `marker`, or else its length. */
function startOfCutMarker(marker: Buffer, data: Buffer): number {
  const start = data.lastIndexOf(marker.readUInt8());
  return start >= 0 && data.subarray(start).equals(marker.subarray(0, data.length - start)) ? start : data.length;
}
