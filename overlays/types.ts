import type { Duplex } from 'node:stream';
import type { CallOptions } from '../host/progress.js';
import type { Digest } from '../registry/digest.js';
import type { PlatformName } from '../registry/settings.js';
import type { Network } from './driver.js';
import type { TransferOptions } from './files/transfer.js';
import type { ExecOptions, ExecResult } from './machine.js';
import type { MachineStatus } from './transport.js';

export interface PortRequest {
  guest: number;
  /** A free port by default. It listens on 127.0.0.1. */
  host?: number;
}

export interface ServeOptions {
  /** With `false` the gateway wants no token, and any user of this computer can control the machine. */
  auth?: boolean;
  /** By default these two are the first free ports from the platform's usual ones upwards. */
  apiPort?: number;
  vncPort?: number;
  /** The address to listen on: 127.0.0.1 by default. */
  host?: string;
  /** Further names under which clients reach this computer. */
  allowedHosts?: string[];
}

export interface StartOptions extends CallOptions {
  /** The overlay's id. One is made up by default. */
  name?: string;
  /** Boot a VM instead of waking it from warm state, also at each reset. */
  cold?: boolean;
  /** Emulate a VM even where KVM works. */
  emulate?: boolean;
  network?: Network;
  ports?: PortRequest[];
  /** In bytes. */
  memory?: number;
  cpus?: number;
  /** For containers: `all`, a number, or `device=ID,…`. */
  gpus?: string;
  /** Remove the overlay this long after it became ready. */
  ttlMs?: number;
  /** Remove the overlay if this process dies. By default it runs on. */
  ephemeral?: boolean;
  /** Give it a gateway: its desktop in a browser, and the computer-server protocol. */
  serve?: boolean | ServeOptions;
  /** The name that `commit` moves when it is given none. */
  commitTo?: string;
}

/** Only an overlay on a cluster can be `pending`. */
export type OverlayStatus = MachineStatus | 'pending';

export interface OverlayInfo {
  id: string;
  image: string;
  digest: Digest;
  platform: PlatformName;
  status: OverlayStatus;
  /** On a cluster: Kubernetes' reason for that status, and the names of its pod and node. */
  reason?: string;
  pod?: string;
  node?: string;
  /** Guest port to host port. */
  ports: Record<string, number>;
  created_at: string;
  expires_at?: string;
  /** These two are its gateway's, and carry the token. A machine without a screen has no `vnc_url`. */
  api_url?: string;
  vnc_url?: string;
  commit_to?: string;
  /** The snapshot that it is a fork of. */
  snapshot?: string;
}

export interface ResetOptions extends CallOptions {
  /** Leaves the old machine running as an overlay with this id, or a made-up one, and records it under `runs/`. */
  keep?: boolean | string;
}

export interface ResetResult {
  elapsedMs: number;
  /** With `keep`: the old machine's overlay, and the folder of its record. */
  kept?: { overlay: string; path: string };
}

export interface SetupOptions extends CallOptions {
  /** What `{CLIENT_PASSWORD}` stands for: the image's, or "password", by default. */
  password?: string;
  /** With `false`, files are downloaded again. */
  cache?: boolean;
}

/** A fork has its snapshot's hardware. */
export type ForkOptions = Omit<StartOptions, keyof Omit<PoolOptions, keyof CallOptions>>;

export interface SnapshotInfo {
  name: string;
  image: string;
  digest: Digest;
  platform: PlatformName;
  /** The one that it was taken of. */
  overlay: string;
  created_at: string;
  /** In bytes on disk. */
  size: number;
  /** The ids of the overlays that reset to it. */
  forks: string[];
}

export interface PruneOptions {
  olderThanMs?: number;
  dryRun?: boolean;
}

export interface Snapshots {
  /** Oldest first. */
  list(): Promise<SnapshotInfo[]>;
  /** Its forks go on, and still reset to it. */
  delete(name: string): Promise<void>;
  /** Deletes those that have no fork, and returns them. */
  prune(options?: PruneOptions): Promise<SnapshotInfo[]>;
}

export interface FileChange {
  path: string;
  change: 'added' | 'removed' | 'changed';
  /** For a changed file, which of `type`, `content`, `mode` and `owner`. */
  what?: string[];
}

export interface PackageChange {
  name: string;
  change: 'added' | 'removed' | 'changed';
  from?: string;
  to?: string;
}

export interface Differences {
  files: FileChange[];
  packages: PackageChange[];
}

export interface CommitOptions extends CallOptions {
  description?: string;
}

export interface CommitResult {
  name: string;
  digest: Digest;
  /** What the name pointed at before, which a rollback returns to. */
  previous?: Digest;
}

/** A stable id for a machine that `reset` replaces. Disposing of it removes it. */
export interface Overlay extends AsyncDisposable {
  readonly id: string;
  info(): Promise<OverlayInfo>;
  /** Runs a program with no shell in between. Its failure is a result, not an error. */
  exec(argv: string[], options?: ExecOptions): Promise<ExecResult>;
  /** Copies a file or folder in, as `cp -r` would. */
  upload(hostPath: string, guestPath: string, options?: TransferOptions): Promise<void>;
  download(guestPath: string, hostPath: string, options?: TransferOptions): Promise<void>;
  /** A connection to a port on the guest's loopback, or to its screen in the VNC protocol. */
  connect(target: number | 'screen'): Promise<Duplex>;
  /** The screen as a PNG. */
  screenshot(): Promise<Buffer>;
  logs(): Promise<string>;
  /** The files and packages that differ from a fresh overlay's. */
  diff(options?: CallOptions): Promise<Differences>;
  /** Seals its disk as a new golden and points `name` at that. The overlay goes on, and still resets to the old one. */
  commit(name?: string, options?: CommitOptions): Promise<CommitResult>;
  /** Saves a VM's disk and memory under `name`, for `overlays.fork`. The overlay stands still meanwhile, and goes on. */
  snapshot(name: string, options?: CallOptions): Promise<SnapshotInfo>;
  /** Applies the `config` steps of an OSWorld task, given as its file or its content. */
  setup(task: string | object, options?: SetupOptions): Promise<void>;
  /** Discards all that the task did. The id, ports and golden stay, and a fork returns to its snapshot. */
  reset(options?: ResetOptions): Promise<ResetResult>;
  /** Gives it a gateway, or changes the one that it has. The result has the addresses. */
  open(options?: ServeOptions): Promise<OverlayInfo>;
  /** Has it expire this long from now: by default, as long as it was last given. */
  renew(ttlMs?: number): Promise<OverlayInfo>;
  remove(): Promise<void>;
}

export interface Overlays {
  /** Resolves once the machine is ready. */
  start(image: string, options?: StartOptions): Promise<Overlay>;
  /** All start, or none is left. With `name` their ids are NAME-1, NAME-2 and so on. */
  startMany(image: string, count: number, options?: StartOptions): Promise<Overlay[]>;
  /** Starts where the snapshot was taken, with a clock and a random stream of its own. */
  fork(snapshot: string, options?: ForkOptions): Promise<Overlay>;
  forkMany(snapshot: string, count: number, options?: ForkOptions): Promise<Overlay[]>;
  get(id: string): Promise<Overlay>;
  list(): Promise<OverlayInfo[]>;
  remove(id: string): Promise<void>;
  /** Returns the ids that it removed. */
  removeAll(): Promise<string[]>;
}

/** A start or a reset takes a standby only if it asks for the same. */
export type PoolOptions = Pick<
  StartOptions,
  'network' | 'memory' | 'cpus' | 'gpus' | 'cold' | 'emulate' | keyof CallOptions
>;

export interface PoolInfo {
  image: string;
  size: number;
  /** How many wait now. */
  ready: number;
  digest?: Digest;
  network?: Network;
  /** In bytes. */
  memory?: number;
  cpus?: number;
  /** Why it cannot be filled. */
  error?: string;
}

export interface Pools {
  /** Keeps `size` machines of the image ready, and resolves once they are. 0 ends the pool. */
  set(image: string, size: number, options?: PoolOptions): Promise<PoolInfo>;
  list(): Promise<PoolInfo[]>;
}
