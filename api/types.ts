import type { Duplex, Readable } from 'node:stream';
import type { Differences } from '../builders/diff/differences.js';
import type { OverlayDesktop, StepOptions, StepResult } from '../desktop/types.js';
import type { CallOptions } from '../host/progress.js';
import type { CommitOptions, CommitResult } from '../images/commit.js';
import type { PullResult, Transfer } from '../images/share.js';
import type { SnapshotPullOptions } from '../images/share-snapshot.js';
import type { ExecOptions, ExecResult } from '../machine/exec.js';
import type { TransferOptions } from '../machine/files/transfer.js';
import type {
  ForkOptions,
  LocalSnapshots,
  OverlayInfo,
  ResetCall,
  ServeOptions,
  SnapshotInfo,
  StartOptions,
} from '../overlays/types.js';
import type { ConnectOptions } from '../registry/remote/options.js';
import type { KeptMachine } from '../tasks/keep.js';
import type { TaskFileOptions } from '../tasks/load.js';
import type { Score } from '../tasks/scoring/judge.js';
import type { SetupOptions } from '../tasks/setup.js';

export interface ResetOptions extends ResetCall, TaskFileOptions {
  /** Switches the overlay to this task file, for this reset and all later ones. The task must use the same image. */
  task?: string;
  /** Keeps the old machine running as a separate overlay, and records it under `runs/`. A string gives that overlay's id. */
  keep?: boolean | string;
}

export interface ResetResult {
  elapsedMs: number;
  /** The old machine, if `keep` was set. */
  kept?: KeptMachine;
}

/** A handle to one overlay, which stays valid across resets. It never refers to a later overlay with the same id. Disposing of it removes the overlay. */
export interface Overlay extends AsyncDisposable {
  readonly id: string;
  readonly desktop: OverlayDesktop;
  info(): Promise<OverlayInfo>;
  /** Runs a program without a shell. A non-zero exit code or a timeout is reported in the result, and does not throw. */
  exec(argv: string[], options?: ExecOptions): Promise<ExecResult>;
  /** Starts a program in the background, such as an app. Its output is discarded. */
  spawn(argv: string[], options?: Pick<ExecOptions, 'user' | 'env' | 'cwd' | 'signal'>): Promise<{ pid: number }>;
  /** Reads a file of up to 64 MiB as the image's user. A relative path is in that user's home. */
  readFile(path: string): Promise<Buffer>;
  readFile(path: string, encoding: BufferEncoding): Promise<string>;
  writeFile(path: string, content: string | Uint8Array | Readable): Promise<void>;
  /** Performs an action in Anthropic's, OpenAI's or CUA-Lite's format, a whole tool call, or a list of them. Returns the settled screen. */
  step(actions?: object | object[], options?: StepOptions): Promise<StepResult>;
  /** Copies a file or folder into the guest, as `cp -r` would. */
  upload(hostPath: string, guestPath: string, options?: TransferOptions): Promise<void>;
  download(guestPath: string, hostPath: string, options?: TransferOptions): Promise<void>;
  /** A connection to a port on the guest's loopback, or to its screen in the VNC protocol. */
  connect(target: number | 'screen'): Promise<Duplex>;
  /** The screen as a PNG. */
  screenshot(): Promise<Buffer>;
  logs(): Promise<string>;
  /** The files and packages that differ from a fresh overlay's. With `paths`, only the files at or below those. */
  diff(options?: CallOptions & { paths?: string[] }): Promise<Differences>;
  /** Saves the overlay's disk as a new image under `name`. The overlay keeps running, and still resets to its old image. */
  commit(name?: string, options?: CommitOptions): Promise<CommitResult>;
  /** Saves a VM's disk and memory under `name`, for `overlays.fork`. The VM pauses briefly and then keeps running. */
  snapshot(name: string, options?: CallOptions): Promise<SnapshotInfo>;
  /** Scores the current episode of a task. If the scoring command itself fails, this throws instead of returning a reward of 0. */
  score(options?: CallOptions): Promise<Score>;
  /** Applies a task's setup once, until the next reset. It takes a task file's path, or an OSWorld task as an object. */
  setup(task: string | object, options?: SetupOptions): Promise<void>;
  /** Discards all changes. The overlay keeps its id, ports and image, and a fork returns to its snapshot. */
  reset(options?: ResetOptions): Promise<ResetResult>;
  /** Opens a gateway for the overlay, or changes the gateway's settings. The result has the gateway's URLs. */
  open(options?: ServeOptions): Promise<OverlayInfo>;
  /** Restarts the overlay's TTL. The default is its previous TTL. */
  renew(ttlMs?: number): Promise<OverlayInfo>;
  remove(): Promise<void>;
}

export interface Overlays {
  /** Resolves once the machine is ready. */
  start(image: string, options?: StartOptions): Promise<Overlay>;
  /** Starts several overlays. If one fails, all are removed. With `name` their ids are NAME-1, NAME-2 and so on. */
  startMany(image: string, count: number, options?: StartOptions): Promise<Overlay[]>;
  /** Starts an overlay from a snapshot or from the checkpoint `RUN@STEP`, with a correct clock and fresh randomness. */
  fork(snapshot: string, options?: ForkOptions): Promise<Overlay>;
  forkMany(snapshot: string, count: number, options?: ForkOptions): Promise<Overlay[]>;
  get(id: string): Promise<Overlay>;
  /** An overlay whose record is damaged is left out, and named in a notice. */
  list(options?: CallOptions): Promise<OverlayInfo[]>;
  /** Removes the overlay, and cancels a start or reset that is in progress. */
  remove(id: string): Promise<void>;
  /** Returns the ids that it removed. */
  removeAll(): Promise<string[]>;
}

export interface Snapshots extends LocalSnapshots {
  /** Pushes a snapshot or a checkpoint, with whatever the repository lacks of its image and its parent snapshots. */
  push(name: string, reference: string, options?: ConnectOptions): Promise<Transfer>;
  /** Fetches only the states that this store lacks. */
  pull(reference: string, options?: SnapshotPullOptions): Promise<PullResult>;
}
