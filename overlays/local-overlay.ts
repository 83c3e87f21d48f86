import { copyFile } from 'node:fs/promises';
import { join } from 'node:path';
import { diskFull, isDiskFull } from '../host/disk-space.js';
import { GiltError, hasCode } from '../host/errors.js';
import type { CallOptions } from '../host/progress.js';
import type { ExecOptions, ExecResult } from '../machine/exec.js';
import type { Machine, MachineRef } from '../machine/machine.js';
import { ACTIONS_FILE } from './actions.js';
import type { Context } from './context.js';
import { removeOverlay } from './discard.js';
import { attach, blueprintOf, findGolden } from './goldens.js';
import type { HeldOverlay, ManagedOverlay } from './manager.js';
import { checkHasGolden, checkReady, expiryAfter, type OverlayRecord } from './records.js';
import { replaceMachine } from './reset.js';
import { checkTtl, gatewayFor } from './start-options.js';
import { describeOverlay } from './status.js';
import type { OverlayInfo, ServeOptions } from './types.js';

/** An overlay on this computer. It keeps no state of its own: each call starts from the record. */
export class LocalOverlay implements ManagedOverlay {
  readonly id: string;
  readonly #context: Context;

  constructor(context: Context, id: string) {
    this.id = id;
    this.#context = context;
  }

  async info(): Promise<OverlayInfo> {
    return describeOverlay(this.#context, await this.#context.records.read(this.id));
  }

  /** Waits for a reset that is under way. */
  async current(): Promise<MachineRef> {
    const record = await this.#context.records.whenReady(this.id);
    const folder = this.#context.records.machineFolder(record);
    return { id: record.machine, folder, attach: () => attach(this.#context, record) };
  }

  async machine(): Promise<Machine> {
    return (await this.current()).attach();
  }

  async lastMachine(): Promise<Machine> {
    return attach(this.#context, await this.#context.records.read(this.id));
  }

  /** A guest takes a full disk below it for a broken one, so a failure is checked for that. */
  async exec(argv: string[], options?: ExecOptions): Promise<ExecResult> {
    const { paths } = this.#context.host;
    const result = await (await this.machine()).exec(argv, options).catch((error) => {
      throw hasCode(error, 'machine-died', 'engine') && isDiskFull(paths) ? diskFull(paths, error) : error;
    });
    if (result.exitCode === 0 || !isDiskFull(paths)) return result;
    throw diskFull(paths, `${argv[0]} exited with code ${result.exitCode}`);
  }

  async copyActions(file: string): Promise<void> {
    const { records } = this.#context;
    await copyFile(join(records.machineFolder(await records.read(this.id)), ACTIONS_FILE), file);
  }

  async reset(call: CallOptions): Promise<OverlayInfo> {
    await using held = await this.#hold(call.signal, checkHasGolden);
    return await replaceMachine(this.#context, held, call);
  }

  hold(_purpose: string, signal?: AbortSignal): Promise<HeldOverlay> {
    return this.#hold(signal, (record) => checkHasGolden(checkReady(record)));
  }

  async open(options: ServeOptions): Promise<OverlayInfo> {
    const { records, service } = this.#context;
    using _lock = await records.lock(this.id);
    const old = checkReady(await records.read(this.id));
    const { settings } = await findGolden(this.#context, old.digest);
    const wanted = { ...old, gateway: gatewayFor(settings, options, old.gateway) };
    await records.write(wanted);
    try {
      await records.write(await service.bindPorts(wanted));
    } catch (error) {
      await records.write(old);
      await service.syncPorts(this.id).catch(() => {});
      throw error;
    }
    return await this.info();
  }

  async renew(ttlMs?: number): Promise<OverlayInfo> {
    await this.#context.records.change(this.id, (record) => {
      const ttl = ttlMs ?? record.ttl_ms;
      if (ttl !== undefined) return expiryAfter(checkTtl(ttl));
      throw new GiltError('usage', `The overlay ${this.id} does not expire`, { hint: 'Give it a time to live.' });
    });
    return this.info();
  }

  disown(): Promise<void> {
    return this.#context.records.change(this.id, () => ({ owner: undefined }));
  }

  remove(): Promise<void> {
    return removeOverlay(this.#context, this.id);
  }

  async #hold(signal: AbortSignal | undefined, check: (record: OverlayRecord) => OverlayRecord): Promise<HeldOverlay> {
    const { records } = this.#context;
    const lock = await records.lockForLong(this.id, signal);
    try {
      const record = check(await records.read(this.id));
      const blueprint = await blueprintOf(this.#context, await findGolden(this.#context, record.digest), record);
      return { ...blueprint, record, folder: records.machineFolder(record), ...lock };
    } catch (error) {
      await lock[Symbol.asyncDispose]();
      throw error;
    }
  }
}
