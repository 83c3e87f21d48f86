import { setTimeout as sleep } from 'node:timers/promises';
import { GiltError } from '../../host/errors.js';
import { randomId } from '../../host/files.js';
import { MiB } from '../../host/units.js';
import type { QemuAgent } from '../qemu/qemu-agent.js';

export const GILT_FOLDER = 'C:/ProgramData/gilt';

const PIECE_BYTES = MiB;
const HEADER_BYTES = 5;
const PING_MS = 10_000;
/** Of pings in a row. A boot under emulation can take this long to log in. */
const MAX_UNHEARD = 60;

export type Carrier = Pick<QemuAgent, 'readFile' | 'writeFile' | 'start'>;

export interface Message {
  type: string;
  payload: Buffer;
}

/** One conversation with guest/windows/resident/runner.ps1, which describes the messages. */
export class Channel {
  readonly #agent: Carrier;
  readonly #signal: AbortSignal;
  readonly #base = `${GILT_FOLDER}/spool/${randomId()}`;
  #sent = 0;
  #received = 0;
  #onTaken: (() => void) | undefined;

  constructor(agent: Carrier, signal: AbortSignal) {
    this.#agent = agent;
    this.#signal = signal;
  }

  send(type: string, payload: Buffer | string = ''): Promise<void> {
    const message = Buffer.concat([Buffer.from(type.padEnd(HEADER_BYTES)), Buffer.from(payload)]);
    message.writeUInt32LE(message.length - HEADER_BYTES, 1);
    // With no signal, since a number that is left out would hold up all later ones.
    return this.#agent.writeFile(`${this.#base}.${this.#sent++}.in`, message);
  }

  /** Resolves once the program has taken it. That needs `receive` to be called meanwhile. */
  async write(data: Buffer): Promise<void> {
    for (let offset = 0; offset < data.length; offset += PIECE_BYTES) {
      const taken = new Promise<void>((resolve) => {
        this.#onTaken = resolve;
      });
      await this.send('I', data.subarray(offset, offset + PIECE_BYTES));
      await taken;
    }
  }

  async receive(): Promise<Message> {
    for (;;) {
      const message = await this.#next();
      if (message.type === 'F') throw new GiltError('guest-failed', `${message.payload}`);
      if (message.type !== 'A') return message;
      this.#onTaken?.();
    }
  }

  /** The runner clears up after any that it still has. */
  async close(): Promise<void> {
    await this.send('Q').catch(() => {});
  }

  async #next(): Promise<Message> {
    const options = { signal: this.#signal };
    const started = performance.now();
    for (let pings = 0, unheard = 0; ; ) {
      const file = await this.#agent.readFile(`${this.#base}.${this.#received}.out`, options);
      if (file && file.length >= HEADER_BYTES && file.length === HEADER_BYTES + file.readUInt32LE(1)) {
        this.#received++;
        return { type: file.toString('latin1', 0, 1), payload: file.subarray(HEADER_BYTES) };
      }
      const waited = performance.now() - started;
      if (waited > (pings + 1) * PING_MS) {
        pings++;
        unheard = (await this.#ping()) ? 0 : unheard + 1;
        if (unheard >= MAX_UNHEARD) {
          throw new GiltError('timeout', "gilt's runner in the guest does not answer", {
            hint: 'It runs while a user is logged in. Look at the screen with: gilt overlay open ID',
          });
        }
      }
      await sleep(Math.min(5 + waited / 10, 250), undefined, options);
    }
  }

  /** Returns whether the runner has picked up what was sent before. A task may have ended it, so else it is started. */
  async #ping(): Promise<boolean> {
    const options = { signal: this.#signal };
    const isHeard = !(await this.#agent.readFile(`${this.#base}.${this.#sent - 1}.in`, options));
    if (isHeard) await this.send('P', `${this.#received}`);
    else await this.#agent.start(['schtasks.exe', '/Run', '/TN', 'gilt-runner'], options).catch(() => {});
    return isHeard;
  }
}
