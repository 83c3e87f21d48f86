import { existsSync } from 'node:fs';
import { readdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { GiltError } from '../host/errors.js';
import { ifExists, unlessDamaged } from '../host/files.js';
import { lock } from '../host/locks.js';
import { type CallOptions, reportCached } from '../host/progress.js';
import { type Assignment, WORKER_FOLDERS } from '../overlays/kubernetes/assignment.js';
import { hexOf } from '../registry/digest.js';
import type { Golden } from '../registry/golden.js';
import type { Lease } from '../registry/local/leases.js';
import { findCredentials } from '../registry/remote/credentials.js';
import { parseReference } from '../registry/remote/reference.js';
import type { Context } from './context.js';
import { fetchImage } from './share.js';

const KEEP_MS = 7 * 86_400_000;

/** Gets a worker's golden into its node's store, unless another pod has. `lease` keeps it there. */
export async function cachedGolden(
  context: Context,
  assignment: Assignment,
  lease: Lease,
  call: CallOptions,
): Promise<Golden> {
  const { host, store } = context;
  const name = hexOf(assignment.digest);
  const deadline = { what: 'another pod to pull the golden', timeoutMs: 3_600_000, signal: call.signal };
  using _lock = await lock(host.paths.lock(`pull-${name}`), deadline);
  await evictOld(context, name);
  let golden = await unlessDamaged(store.find(assignment.digest, lease));
  if (golden && !store.missingFile(golden)) reportCached(`Pull ${assignment.reference}`, call);
  else golden = await pull(context, assignment, lease, call);
  // The name's time tells when a pod last started from it.
  await store.setName(name, golden, { description: assignment.reference });
  return golden;
}

async function pull(context: Context, assignment: Assignment, lease: Lease, call: CallOptions): Promise<Golden> {
  const { env } = context.host;
  const reference = parseReference(assignment.reference);
  for (const name of ((await ifExists(readdir(WORKER_FOLDERS.logins))) ?? []).sort()) {
    const folder = join(WORKER_FOLDERS.logins, name);
    if (await findCredentials({ DOCKER_CONFIG: folder }, reference.host)) env.DOCKER_CONFIG ??= folder;
  }
  const caFile = join(WORKER_FOLDERS.scratch, 'registry.crt');
  if (env.GILT_REGISTRY_CA) await writeFile(caFile, env.GILT_REGISTRY_CA);
  const options = { ...call, plainHttp: assignment.plain_http, caFile: existsSync(caFile) ? caFile : undefined };
  const { golden } = (await fetchImage(context, reference, lease, options)).parcel;
  if (golden.digest === assignment.digest) return golden;
  throw new GiltError('mismatch', `${assignment.reference} holds ${golden.digest}, not ${assignment.digest}`);
}

/** Frees the goldens that no pod has started from for a week, once none runs them, and what killed pods left. */
async function evictOld(context: Context, wanted: string): Promise<void> {
  for (const [name, { created_at }] of await context.store.names())
    if (name !== wanted && Date.now() - Date.parse(created_at) > KEEP_MS) await context.store.deleteName(name);
  await context.freeUnused();
}
