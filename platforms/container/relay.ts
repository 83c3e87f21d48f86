import { Duplex, PassThrough, Writable } from 'node:stream';
import { GiltError } from '../../host/errors.js';
import { OutputLines } from '../../host/output-lines.js';
import { within } from '../../host/waiting.js';
import { type GuestCommand, guestScript } from '../../machine/transport.js';

export interface EngineExec extends Omit<GuestCommand, 'tag'> {
  onStarted?: () => void;
}

export const SCREEN_SOCKET = '/run/gilt-screen';

/** A connection through guest/commands/relay.pl, which `exec` runs in the container. */
export async function connectByRelay(
  target: number | 'screen',
  exec: (command: EngineExec) => Promise<number>,
): Promise<Duplex> {
  const stdin = new PassThrough();
  const hangUp = new AbortController();
  let resume: (() => void) | undefined;
  let hasExited = false;
  const connection = new Duplex({
    read() {
      const waiting = resume;
      resume = undefined;
      waiting?.();
    },
    write(chunk, _encoding, done) {
      if (hasExited) done(new GiltError('guest-failed', 'The guest has closed the connection'));
      else stdin.write(chunk, done);
    },
    final: (done) => done(void stdin.end()),
    destroy(error, done) {
      // After both sides have ended, the relay still has input to deliver, and then exits by itself.
      if (!(this.readableEnded && this.writableFinished)) hangUp.abort();
      done(error);
    },
  });

  let received = 0;
  let expected = Number.POSITIVE_INFINITY;
  const endIfComplete = (): void => void (received >= expected && connection.push(null));
  const stdout = new Writable({
    write(chunk, _encoding, done) {
      received += chunk.length;
      resume = done;
      connection.push(chunk);
      endIfComplete();
    },
  });
  const stderr = new OutputLines((event) => {
    if (event.type === 'output' && /^\d+$/.test(event.line)) expected = Number(event.line);
    endIfComplete();
  });

  const opening = new Promise<void>((onStarted, reject) => {
    const argv = ['perl', '-e', guestScript('relay.pl'), target === 'screen' ? SCREEN_SOCKET : `${target}`];
    const env = { PATH: '/usr/bin:/bin', LC_ALL: 'C' };
    exec({ argv, user: 'root', env, stdin, stdout, stderr, signal: hangUp.signal, onStarted })
      .catch(reject)
      .finally(() => {
        hasExited = true;
        stdin.resume();
        stdout.end(() => connection.push(null));
      });
  });
  await within({ what: 'a connection to the guest', timeoutMs: 60_000 }, opening).catch((error) => {
    hangUp.abort();
    throw error;
  });
  return connection;
}
