import { createWriteStream } from 'node:fs';
import { lstat, mkdir, readdir } from 'node:fs/promises';
import { join, posix } from 'node:path';
import { Writable } from 'node:stream';
import { finished } from 'node:stream/promises';
import { HeadAndTail } from '../host/capped-logs.js';
import { orNamed, readDocument, writeDocument } from '../host/documents.js';
import { GiltError, messageOf, unless } from '../host/errors.js';
import { ifExists, randomId } from '../host/files.js';
import { identify, isRunning, type ProcessIdentity } from '../host/processes.js';
import type { CallOptions } from '../host/progress.js';
import { notify } from '../host/progress.js';
import type { ExecOptions } from '../machine/exec.js';
import { download } from '../machine/files/download.js';
import { foldersAbove } from '../machine/files/host-files.js';
import type { Context } from '../overlays/context.js';
import { type ManagedOverlay, type OverlayManager, startOne } from '../overlays/manager.js';
import type { OverlayInfo, StartOptions } from '../overlays/types.js';
import type { Digest } from '../registry/digest.js';
import { keepEvidence } from './evidence.js';

export interface RunOptions extends Omit<StartOptions, 'ephemeral' | 'serve' | 'commitTo'>, ExecOptions {
  /** Guest files and folders to keep under the run's `outputs/`. */
  outputs?: string[];
  /** Leave the overlay running when the command fails. */
  keepOnFailure?: boolean;
}

export interface RunInfo {
  id: string;
  image: string;
  digest: Digest;
  /** The one that its machine was a fork of. */
  snapshot?: string;
  command: string[];
  /** `failed` is the command's doing, and `error` is gilt's or the machine's. `kept` is a reset's record, and has no command. */
  status: 'running' | 'completed' | 'failed' | 'timed-out' | 'error' | 'interrupted' | 'kept';
  started_at: string;
  finished_at?: string;
  exit_code?: number;
  error?: string;
  /** The outputs that could not be copied. */
  missing_outputs?: string[];
  /** The id of the overlay, if it was kept. */
  overlay?: string;
  /** The folder with run.json, run.log, outputs/, actions.jsonl, guest.log and screenshot.png. */
  path: string;
}

interface RunRecord extends Omit<RunInfo, 'path'> {
  version: 1;
  owner?: ProcessIdentity;
}

const REQUIRED = ['id', 'image', 'digest', 'command', 'status', 'started_at'] as const;

/** One task: start an overlay, run the command, record it, remove the overlay. */
export async function runTask(
  context: Context,
  manager: OverlayManager,
  image: string,
  command: string[],
  options: RunOptions,
): Promise<RunInfo> {
  const overlay = await startOne(manager, { image }, { ...options, ephemeral: true });
  let isKept = false;
  try {
    const { record, folder, save } = await openRun(context, await overlay.info(), {
      command,
      status: 'running',
      owner: identify(process.pid),
    });
    try {
      Object.assign(record, await execute(overlay, command, folder, options));
    } catch (error) {
      Object.assign(record, { status: options.signal?.aborted ? 'interrupted' : 'error', error: messageOf(error) });
      throw error;
    } finally {
      await keepEvidence(overlay, folder);
      isKept = options.keepOnFailure === true && record.status !== 'completed' && record.status !== 'interrupted';
      // Its time may be up, or somebody may have removed it.
      isKept &&= await overlay.disown().then(
        () => true,
        () => false,
      );
      Object.assign(record, {
        finished_at: new Date().toISOString(),
        overlay: isKept ? overlay.id : undefined,
        owner: undefined,
      });
      await save();
    }
    return describe(record, folder);
  } finally {
    if (!isKept) await unless(overlay.remove(), 'not-found');
  }
}

export async function openRun(
  { host }: Context,
  { image, digest, snapshot }: OverlayInfo,
  facts: Pick<RunRecord, 'command' | 'status' | 'owner' | 'overlay'>,
): Promise<{ record: RunRecord; folder: string; save(): Promise<void> }> {
  const started_at = new Date().toISOString();
  const id = `${started_at.slice(0, 19).replace(/[-:]/g, '')}-${randomId().slice(0, 6)}`;
  const folder = join(host.paths.dataFolder('runs'), id);
  const record: RunRecord = { version: 1, id, image, digest, snapshot, started_at, ...facts };
  const save = (): Promise<void> => writeDocument(join(folder, 'run.json'), record);
  await mkdir(folder);
  await save();
  return { record, folder, save };
}

/** Oldest first. A damaged record is named to the caller and left out. */
export async function listRuns({ host }: Context, call: CallOptions): Promise<RunInfo[]> {
  const root = host.paths.dataFolder('runs');
  const runs: RunInfo[] = [];
  for (const id of await readdir(root)) {
    const record = await orNamed(readDocument<RunRecord>(join(root, id, 'run.json'), 1, [...REQUIRED]), call);
    if (record) runs.push(describe(record, join(root, id)));
  }
  return runs.sort((a, b) => (a.started_at < b.started_at ? -1 : 1));
}

async function execute(
  overlay: ManagedOverlay,
  command: string[],
  folder: string,
  options: RunOptions,
): Promise<Partial<RunRecord>> {
  const log = createWriteStream(join(folder, 'run.log'));
  const logged = finished(log);
  logged.catch(() => {});
  const kept = new HeadAndTail();
  const [stdout, stderr] = [tee(log, kept, options.stdout), tee(log, kept, options.stderr)];
  const { exitCode, timedOut } = await overlay.exec(command, { ...options, stdout, stderr }).finally(async () => {
    await Promise.allSettled([stdout, stderr].map((stream) => finished(stream.end())));
    log.end(kept.rest());
  });
  await logged;

  const missing: string[] = [];
  for (const path of options.outputs ?? []) {
    await keepOutput(overlay, path, join(folder, 'outputs'), options.signal).catch((error) => {
      options.signal?.throwIfAborted();
      missing.push(path);
      notify(options, `The output ${path} was not kept: ${error.output || messageOf(error)}`);
    });
  }
  const status = timedOut ? 'timed-out' : exitCode === 0 ? 'completed' : 'failed';
  return { status, exit_code: exitCode, missing_outputs: missing.length > 0 ? missing : undefined };
}

/** The guest's folders are kept, so that two outputs of one name do not collide. */
async function keepOutput(
  overlay: ManagedOverlay,
  path: string,
  outputs: string,
  signal: AbortSignal | undefined,
): Promise<void> {
  const folders = foldersAbove(posix.resolve('/', path.replace(/^~/, '')));
  for (const folder of folders) {
    // An earlier output may have brought a link, which on this side leads into the host's files.
    if ((await ifExists(lstat(join(outputs, folder))))?.isSymbolicLink())
      throw new GiltError('conflict', `${folder} is kept as a link`);
  }
  await download(await overlay.machine(), path, `${join(outputs, folders.at(-1) ?? '')}/`, { signal });
}

function tee(log: Writable, kept: HeadAndTail, sink: Writable | undefined): Writable {
  return new Writable({
    write(chunk, _encoding, done) {
      log.write(kept.take(chunk), (error) => (error || !sink ? done(error) : sink.write(chunk, done)));
    },
  });
}

function describe({ version: _version, owner, ...run }: RunRecord, path: string): RunInfo {
  const isOrphan = run.status === 'running' && !(owner && isRunning(owner));
  return { ...run, status: isOrphan ? 'interrupted' : run.status, path };
}
