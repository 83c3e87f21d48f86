import type { CallOptions } from '../host/progress.js';
import type { Network } from '../machine/driver.js';
import type { MachineStatus } from '../machine/transport.js';
import type { Digest } from '../registry/digest.js';
import type { PlatformName } from '../registry/settings.js';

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
