import { createReadStream, createWriteStream, existsSync } from 'node:fs';
import { readFile, realpath, rename, stat, writeFile } from 'node:fs/promises';
import type { Socket } from 'node:net';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { promisify } from 'node:util';
import type Docker from 'dockerode';
import { ifExists } from '../../host/files.js';
import type { Host } from '../../host/host.js';
import { lock } from '../../host/locks.js';
import { requireProgram, runProgram } from '../../host/programs.js';
import { type TarItem, tarStream } from '../../host/tar.js';
import { type HashedFile, hashFile, isDigest, keyOf } from '../../registry/digest.js';
import type { Engine } from './engine.js';

export const HELPER_PERL = '/usr/bin/perl';
const LDD = { name: 'ldd', purpose: 'make its helper for containers', apt: 'libc-bin' };

/**
 * The image of the containers that do gilt's own work beside a task's. It holds this host's perl and nothing else, so
 * that no program of a golden gets their privileges. Nothing on a host whose programs do not run in a container.
 */
export async function helperLayers({ env, paths }: Host): Promise<HashedFile[] | undefined> {
  if (process.platform !== 'linux') return undefined;
  const perl = await realpath(requireProgram('perl', env));
  const { size, mtimeMs } = await stat(perl);
  const path = join(paths.runtimeFolder(), `helper-${keyOf([perl, size, mtimeMs]).slice(0, 12)}.tar`);
  const known = await ifExists(readFile(`${path}.digest`, 'utf8'));
  if (isDigest(known) && existsSync(path)) return [{ path, digest: known }];

  using _lock = await lock(paths.lock('helper-image'), { what: "the containers' helper", timeoutMs: 60_000 });
  const libraries = (await runProgram(LDD, [perl], { env })).match(/\/\S+(?= \(0x)/g) ?? [];
  const items: TarItem[] = [];
  for (const [name, source] of [[HELPER_PERL, perl], ...libraries.map((file) => [file, file])] as [string, string][]) {
    const header = { name: name.slice(1), mode: 0o755, mtime: new Date(0), size: (await stat(source)).size };
    items.push({ header, body: () => createReadStream(source) });
  }
  const draft = `${path}.partial`;
  await pipeline(tarStream(items), createWriteStream(draft));
  const { digest } = await hashFile(draft);
  await rename(draft, path);
  await writeFile(`${path}.digest`, digest);
  return [{ path, digest }];
}

/** What a helper's container needs to run `args` with perl, and no more. */
export function helperOptions(args: string[], config: Docker.HostConfig): Docker.ContainerCreateOptions {
  return {
    Entrypoint: [HELPER_PERL, ...args],
    HostConfig: { NetworkMode: 'none', CapDrop: ['ALL'], LogConfig: { Type: 'none', Config: {} }, ...config },
  };
}

/** Its two outputs as the engine's frames, and with `stdin` its input. Call before the container starts. */
export function attachTo(engine: Engine, name: string, { stdin }: { stdin: boolean }): Promise<Socket> {
  // dockerode's own call has a body, which would reach the container's input.
  const query = { path: `/containers/${name}/attach?`, options: { stream: true, stdout: true, stderr: true, stdin } };
  const request = {
    ...query,
    method: 'POST',
    file: Buffer.alloc(0),
    isStream: true,
    hijack: true,
    statusCodes: { 200: true },
  };
  return engine.request('attach to its helper', (docker) =>
    promisify(docker.modem.dial).call(docker.modem, request),
  ) as Promise<Socket>;
}
