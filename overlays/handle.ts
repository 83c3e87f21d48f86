import type { Duplex } from 'node:stream';
import { hasCode } from '../host/errors.js';
import type { CallOptions } from '../host/progress.js';
import type { TransferOptions } from './files/transfer.js';
import type { ExecOptions, ExecResult, Machine } from './machine.js';
import type {
  CommitOptions,
  CommitResult,
  Differences,
  Overlay,
  OverlayInfo,
  ResetOptions,
  ResetResult,
  ServeOptions,
  SetupOptions,
  SnapshotInfo,
} from './types.js';

export interface OverlayBackend {
  machine(id: string): Promise<Machine>;
  info(id: string): Promise<OverlayInfo>;
  reset(id: string, options: ResetOptions): Promise<Pick<ResetResult, 'kept'>>;
  snapshot(id: string, name: string, call: CallOptions): Promise<SnapshotInfo>;
  setup(id: string, task: string | object, options: SetupOptions): Promise<void>;
  diff(id: string, call: CallOptions): Promise<Differences>;
  commit(id: string, name: string | undefined, options: CommitOptions): Promise<CommitResult>;
  open(id: string, options: ServeOptions): Promise<OverlayInfo>;
  renew(id: string, ttlMs?: number): Promise<OverlayInfo>;
  remove(id: string): Promise<void>;
  /** Throws if the disk below the machines is full, which a guest takes for a broken one. */
  checkRoom?(failure: unknown): void;
}

/** Holds only the id and looks the machine up for each call, since any process may reset the overlay. */
export class OverlayHandle implements Overlay {
  readonly id: string;
  readonly #backend: OverlayBackend;

  constructor(id: string, backend: OverlayBackend) {
    this.id = id;
    this.#backend = backend;
  }

  info(): Promise<OverlayInfo> {
    return this.#backend.info(this.id);
  }

  async exec(argv: string[], options?: ExecOptions): Promise<ExecResult> {
    const result = await (await this.#machine()).exec(argv, options).catch((error) => {
      if (hasCode(error, 'machine-died', 'engine')) this.#backend.checkRoom?.(error);
      throw error;
    });
    if (result.exitCode !== 0) this.#backend.checkRoom?.(`${argv[0]} exited with code ${result.exitCode}`);
    return result;
  }

  async upload(hostPath: string, guestPath: string, options: TransferOptions = {}): Promise<void> {
    const { upload } = await import('./files/upload.js');
    await upload(await this.#machine(), hostPath, guestPath, options);
  }

  async download(guestPath: string, hostPath: string, options: TransferOptions = {}): Promise<void> {
    const { download } = await import('./files/download.js');
    await download(await this.#machine(), guestPath, hostPath, options);
  }

  async connect(target: number | 'screen'): Promise<Duplex> {
    return (await this.#machine()).connect(target);
  }

  async screenshot(): Promise<Buffer> {
    return (await import('./display/screenshot.js')).takeScreenshot(await this.#machine());
  }

  async logs(): Promise<string> {
    return (await this.#machine()).logs();
  }

  diff(options: CallOptions = {}): Promise<Differences> {
    return this.#backend.diff(this.id, options);
  }

  commit(name?: string, options: CommitOptions = {}): Promise<CommitResult> {
    return this.#backend.commit(this.id, name, options);
  }

  snapshot(name: string, options: CallOptions = {}): Promise<SnapshotInfo> {
    return this.#backend.snapshot(this.id, name, options);
  }

  setup(task: string | object, options: SetupOptions = {}): Promise<void> {
    return this.#backend.setup(this.id, task, options);
  }

  async reset(options: ResetOptions = {}): Promise<ResetResult> {
    const started = performance.now();
    const { kept } = await this.#backend.reset(this.id, options);
    return { elapsedMs: performance.now() - started, ...(kept && { kept }) };
  }

  open(options: ServeOptions = {}): Promise<OverlayInfo> {
    return this.#backend.open(this.id, options);
  }

  renew(ttlMs?: number): Promise<OverlayInfo> {
    return this.#backend.renew(this.id, ttlMs);
  }

  remove(): Promise<void> {
    return this.#backend.remove(this.id);
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.remove().catch((error) => {
      if (!hasCode(error, 'not-found')) throw error;
    });
  }

  #machine(): Promise<Machine> {
    return this.#backend.machine(this.id);
  }
}
