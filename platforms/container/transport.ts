import { once } from 'node:events';
import { type Duplex, PassThrough, type Readable, type Writable } from 'node:stream';
import { ByteReader } from '../../host/byte-reader.js';
import { GiltError, hasCode, messageOf, unless } from '../../host/errors.js';
import { OutputLines } from '../../host/output-lines.js';
import { poll } from '../../host/waiting.js';
import {
  type GuestCommand,
  MAX_LOG_BYTES,
  type MachineStatus,
  machineDied,
  shell,
  type Transport,
} from '../../machine/transport.js';
import { envList } from '../../registry/golden.js';
import { type Engine, ifFound } from './engine.js';
import { launchOf } from './launch.js';
import { connectByRelay, type EngineExec } from './relay.js';

/** The first byte that launch.sh and relay.pl print. Anything else is the engine's own complaint. */
const STARTED = 1;
const STDERR_FRAME = 2;
const KILLED_EXIT_CODE = 137;
/** How long an engine may take to notice that a container is gone. */
const DEATH_NOTICE_MS = 1500;

/** Commands and connections through the engine's exec call. */
export class ContainerTransport implements Transport {
  readonly #engine: Engine;
  readonly #name: string;

  constructor(engine: Engine, name: string) {
    this.#engine = engine;
    this.#name = name;
  }

  async run({ argv, env, tag, stdin, ...command }: GuestCommand): Promise<number> {
    const { user } = command;
    const pipe = stdin ? `/dev/shm/gilt-input-${tag}` : '';
    const ended = new AbortController();
    const exitCode = await new Promise<number>((resolve, reject) => {
      this.#exec(`Could not run ${argv[0]}`, {
        ...command,
        ...launchOf({ argv, user, env, tag }, pipe),
        stdin: undefined,
        onStarted: () => stdin && this.#feed(pipe, user, stdin, ended.signal).catch(reject),
      }).then(resolve, reject);
    }).finally(() => ended.abort());
    if (exitCode === KILLED_EXIT_CODE) await this.#failIfDead();
    return exitCode;
  }

  connect(target: number | 'screen'): Promise<Duplex> {
    const failure = `Could not connect to the guest's ${target === 'screen' ? target : `port ${target}`}`;
    return connectByRelay(target, (command) => this.#exec(failure, command));
  }

  async status(): Promise<MachineStatus> {
    const state = (
      await this.#engine.request('inspect the container', (docker) =>
        ifFound(docker.getContainer(this.#name).inspect()),
      )
    )?.State;
    if (state?.Running) return 'running';
    // Podman says `stopped` until it has tidied up after the container.
    const hasEnded = state?.Status === 'exited' || state?.Status === 'stopped';
    return hasEnded && state.ExitCode === 0 ? 'stopped' : 'failed';
  }

  async logs(): Promise<string> {
    const options = { stdout: true, stderr: true, tail: 10_000, follow: false } as const;
    const log = await this.#engine.request("read the container's log", (docker) =>
      ifFound(docker.getContainer(this.#name).logs(options)),
    );
    if (!Buffer.isBuffer(log)) return '';
    const pieces: Buffer[] = [];
    for await (const { data } of frames(new ByteReader(new PassThrough().end(log)))) pieces.push(data);
    return Buffer.concat(pieces).subarray(-MAX_LOG_BYTES).toString();
  }

  /** Input has an exec of its own, because Podman cuts off the output of one that ends with input unread. */
  async #feed(pipe: string, user: string, stdin: Readable, signal: AbortSignal): Promise<void> {
    const ignored = new OutputLines();
    let hasStarted = false;
    const argv = shell('printf "\\1"; exec cat >"$1"', pipe);
    const onStarted = (): void => {
      hasStarted = true;
    };
    await this.#attachedExec({
      argv,
      user,
      env: { PATH: '/usr/bin:/bin' },
      stdin,
      stdout: ignored,
      stderr: ignored,
      signal,
      onStarted,
    }).catch((error) => {
      // Once it runs, it ends abruptly whenever the command stops reading.
      if (!hasStarted) throw error;
    });
  }

  async #exec(failure: string, command: EngineExec): Promise<number> {
    try {
      return await this.#attachedExec(command);
    } catch (cause) {
      command.signal.throwIfAborted();
      if (!hasCode(cause, 'guest-failed') || !/nothing listens/.test(messageOf(cause))) await this.#failIfDead();
      const missingUser = /unable to find user/.test(messageOf(cause));
      const message = `${failure}: ${missingUser ? `no user named ${command.user}` : messageOf(cause)}`;
      throw new GiltError('guest-failed', message, { cause });
    }
  }

  async #attachedExec({ argv, user, env, stdin, stdout, stderr, signal, onStarted }: EngineExec): Promise<number> {
    const attach = { AttachStdin: stdin !== undefined, AttachStdout: true, AttachStderr: true };
    const { exec, socket } = await this.#engine.request('start the command', async (docker) => {
      const exec = await docker.getContainer(this.#name).exec({ Cmd: argv, User: user, Env: envList(env), ...attach });
      return { exec, socket: await exec.start({ hijack: true }) };
    });
    const incarnation = this.#engine.incarnation();
    const hangUp = (): void => void socket.destroy();
    signal.addEventListener('abort', hangUp);
    // The loop below reports a failure, and one that comes after it no longer matters.
    socket.on('error', () => {});
    const complaint = new OutputLines();
    let started = false;
    try {
      signal.throwIfAborted();
      stdin?.pipe(socket);
      // The engine reads the two outputs apart, so the command's errors can overtake the first byte.
      const early: Buffer[] = [];
      for await (const { type, data } of frames(new ByteReader(socket))) {
        if (started) await write(type === STDERR_FRAME ? stderr : stdout, data, signal);
        else if (type === STDERR_FRAME || data[0] !== STARTED) early.push(data);
        else {
          started = true;
          onStarted?.();
          await write(stderr, Buffer.concat(early.splice(0)), signal);
          await write(stdout, data.subarray(1), signal);
        }
      }
      complaint.write(Buffer.concat(early));
    } finally {
      signal.removeEventListener('abort', hangUp);
      stdin?.unpipe(socket);
      socket.destroy();
    }
    if (!started) throw new GiltError('guest-failed', complaint.tail() || 'the engine did not start it');
    return poll({ what: "the command's exit code", timeoutMs: 2 ** 31, signal }, async () => {
      const { Running, ExitCode } = await this.#engine.request("read the command's exit code", () => exec.inspect());
      if (this.#engine.incarnation() !== incarnation)
        throw new GiltError(
          'engine',
          'the engine ended under it, so its output is cut off and it may still be running',
        );
      return Running ? undefined : (ExitCode ?? undefined);
    });
  }

  async #failIfDead(): Promise<void> {
    const deadline = { what: 'the container to stop', timeoutMs: DEATH_NOTICE_MS };
    const dying = poll(deadline, async () => (await this.status()) !== 'running');
    if (await unless(dying, 'timeout')) throw machineDied(await this.logs());
  }
}

/** Splits the engine's stream: each frame has its type in byte 0 and its length in bytes 4 to 7. */
async function* frames(reader: ByteReader): AsyncIterable<{ type: number; data: Buffer }> {
  for (let header = await reader.take(8); header; header = await reader.take(8)) {
    const data = await reader.take(header.readUInt32BE(4));
    if (data?.length) yield { type: header.readUInt8(), data };
  }
}

async function write(sink: Writable, data: Buffer, signal: AbortSignal): Promise<void> {
  if (data.length > 0 && !sink.write(data)) await once(sink, 'drain', { signal });
}
