import { mkdir } from 'node:fs/promises';
import { join } from 'node:path';
import { readDocument, writeDocument } from '../host/documents.js';
import type { Host } from '../host/host.js';
import type { CallOptions } from '../host/progress.js';
import type { Digest, HashedFile } from '../registry/digest.js';
import type { Extras } from '../registry/golden.js';
import type { Settings } from '../registry/settings.js';
import type { AndroidDriver } from './android/driver.js';
import type { ContainerDriver } from './container/driver.js';
import type { LumeDriver } from './lume/driver.js';
import type { Machine } from './machine.js';
import type { QemuDriver } from './qemu/driver.js';

export const CONTAINER_HOSTNAME = 'gilt';

export type Network = 'nat' | 'none';

export interface MachineOptions {
  network: Network;
  /** Boot a VM instead of waking it from warm state. */
  cold: boolean;
  /** Use TCG even where KVM works. */
  emulate: boolean;
  /** `all`, a number, or `device=ID,…`, as for `docker run`. */
  gpus?: string;
  /** Wake from this instead of the golden's warm state. */
  snapshot?: { name: string; key: string };
}

export interface MachineSpec extends MachineOptions {
  digest: Digest;
  files: HashedFile[];
  extras: Extras;
  /** The golden's, with the resources that the user asked for. */
  settings: Settings;
}

/** A machine lives in a folder, and any process that has the folder can reach it or end it. */
export interface Driver {
  /** Checks the request and does the slow work that all machines of this spec share. `start` needs no such call. */
  prepare(spec: MachineSpec, call: CallOptions): Promise<void>;
  /** Resolves once the machine is ready for a task. After a failure the caller must still destroy it. */
  start(folder: string, spec: MachineSpec, call: CallOptions): Promise<Machine>;
  /** Sets a machine up with none of the image's programs running, so that `start` in that folder has less to do. */
  stage?(folder: string, spec: MachineSpec): Promise<void>;
  /** Saves the machine's disk and memory as the files of a warm state, in the new folder `target`. It goes on. */
  snapshot?(folder: string, spec: MachineSpec, target: string, call: CallOptions): Promise<void>;
  /** For a machine that runs on in a folder that was moved. */
  followFolder?(folder: string): Promise<void>;
  attach(folder: string, settings: Settings): Promise<Machine>;
  /** What tells its machines from those of the same driver elsewhere, such as on another engine. */
  location(): Promise<string>;
  /** Keeps a standby from using the processor, where that can be done. */
  pause(folder: string, settings: Settings): Promise<void>;
  /** Lets a standby go on, with the right clock. It fails for one that has died. */
  resume(folder: string, settings: Settings): Promise<void>;
  /** Whether the machine runs or is paused. */
  isAlive(folder: string): Promise<boolean>;
  /** Stops the machine from running any further, in a time that does not depend on what it has written. */
  halt(folder: string): Promise<void>;
  /** Frees all that the machine holds outside its folder. It needs no help from the guest and may be repeated. */
  destroy(folder: string): Promise<void>;
}

export type DriverName = 'container' | 'qemu' | 'lume' | 'android';

/** Loads each driver on first use: dockerode alone takes longer to load than a VM takes to wake. */
export class Drivers {
  readonly #host: Host;
  #container: Promise<ContainerDriver> | undefined;
  #qemu: Promise<QemuDriver> | undefined;
  #lume: Promise<LumeDriver> | undefined;
  #android: Promise<AndroidDriver> | undefined;

  constructor(host: Host) {
    this.#host = host;
  }

  container(): Promise<ContainerDriver> {
    this.#container ??= import('./container/driver.js').then((module) => new module.ContainerDriver(this.#host));
    return this.#container;
  }

  qemu(): Promise<QemuDriver> {
    this.#qemu ??= import('./qemu/driver.js').then((module) => new module.QemuDriver(this.#host));
    return this.#qemu;
  }

  lume(): Promise<LumeDriver> {
    this.#lume ??= import('./lume/driver.js').then((module) => new module.LumeDriver(this.#host));
    return this.#lume;
  }

  android(): Promise<AndroidDriver> {
    this.#android ??= import('./android/driver.js').then((module) => new module.AndroidDriver(this.#host));
    return this.#android;
  }

  /** The driver of the machine in `folder`, or nothing when none was started there. */
  async of(folder: string): Promise<Driver | undefined> {
    const record = await readMachineRecord(folder);
    return record && this[record.driver]();
  }
}

/** Written before anything is started, so that nothing runs without a trace on disk. */
export interface MachineRecord {
  version: 1;
  driver: DriverName;
  id: string;
  /** The warm state that it woke from, which is kept while this record is. */
  warm?: string;
}

export function readMachineRecord<T extends MachineRecord>(folder: string): Promise<T | undefined> {
  return readDocument<T>(join(folder, 'machine.json'), 1);
}

export async function writeMachineRecord<T extends MachineRecord>(folder: string, record: T): Promise<void> {
  await mkdir(folder, { recursive: true });
  await writeDocument(join(folder, 'machine.json'), record, { durable: false });
}
