import { createWriteStream, existsSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import { finished } from 'node:stream/promises';
import type { Build } from '../../builders/build.js';
import { treeOf } from '../../builders/layers/stacks.js';
import { writeLayer } from '../../builders/layers/write.js';
import { ROOT_SETTINGS, STEP_TIMEOUT_MS } from '../../builders/operations.js';
import type { FetchedFile } from '../../builders/packages/fetch.js';
import { debianMirror } from '../../builders/packages/mirrors.js';
import { stepOptions } from '../../builders/step-options.js';
import { detailsOf, GiltError } from '../../host/errors.js';
import { randomId } from '../../host/files.js';
import { HOST_ARCHITECTURE, type Host } from '../../host/host.js';
import { mapParallel } from '../../host/parallel.js';
import { findProgram, runProgram } from '../../host/programs.js';
import type { OnProgress } from '../../host/progress.js';
import type { CheckedOptions } from '../../machine/exec.js';
import type { Machine } from '../../machine/machine.js';
import { guestScript, shell } from '../../machine/transport.js';
import type { HashedFile } from '../../registry/digest.js';
import { ContainerExecutor } from './executor.js';

// Debian's own programs run on the host where it has them, and otherwise in a container. Either gives the same answers.

/** The index of debian:trixie-slim, which has amd64 and arm64. */
const BOOTSTRAP_IMAGE =
  'docker.io/library/debian@sha256:3a39a0592364683e6bab97937b72cad5a8fa6dcbbee90edb3bb48c7f8e94f258';
const KEYRING = '/usr/share/keyrings/debian-archive-keyring.gpg';
/** Debian 12's. Ubuntu 22.04's ignores a list in `--skip`, and Debian 11's fails on a keyring in ASCII armour. */
const OLDEST_MMDEBSTRAP = '1.3';
/** What apt says with gpgv and with sqv. */
const UNKNOWN_KEY = /NO_PUBKEY|Missing key/;

export async function hostHasMmdebstrap({ env }: Host): Promise<boolean> {
  if (!['mmdebstrap', 'apt-get'].every((name) => findProgram(name, env)) || !existsSync(KEYRING)) return false;
  const version = (await runProgram('mmdebstrap', ['--version'], { env })).trim().split(' ').at(-1) ?? '';
  return version.localeCompare(OLDEST_MMDEBSTRAP, 'en', { numeric: true }) >= 0;
}

export function bootstrapImage({ env }: Host): string {
  return env.GILT_BOOTSTRAP_IMAGE || BOOTSTRAP_IMAGE;
}

export interface Question {
  /** A script that runs once mmdebstrap has found the suite's mirrors and keys. Its output is the answer. */
  hook: string;
  suite: string;
  mirror?: string;
  onProgress?: OnProgress;
}

/** mmdebstrap installs nothing here, and needs no privilege. */
export async function askMmdebstrap({ hook, suite, mirror, onProgress }: Question, build: Build): Promise<string> {
  const { host, folder, signal } = build;
  const options = ['--mode=chrootless', '--variant=extract', '--skip=update,check/chrootless', '--quiet'];
  // A hook's output would go to standard error.
  const runHook = '--setup-hook=sh -ec "$GILT_HOOK" sh "$1" >"$GILT_ANSWER"';
  const args = [...options, runHook, '--', suite, '/dev/null', ...(mirror ? [mirror] : [])];
  const variables = { GILT_HOOK: hook, GILT_SUITE: suite, GILT_MIRROR: mirror ?? '', LC_ALL: 'C' };
  if (await hostHasMmdebstrap(host)) {
    const answer = join(folder, randomId());
    try {
      const env = { ...host.env, ...variables, GILT_ANSWER: answer };
      await runProgram('mmdebstrap', args, { env, signal, onProgress });
      return await readFile(answer, 'utf8');
    } catch (error) {
      if (!UNKNOWN_KEY.test(detailsOf(error).output ?? '')) throw error;
      onProgress?.({
        type: 'output',
        line: `This host's keyring lacks the keys of ${suite}, so a container checks them.`,
      });
    }
  }
  return inContainer(build, (machine, usual) =>
    machine.mustRead('mmdebstrap', shell('mmdebstrap "$@" >&2; cat "$GILT_ANSWER"', ...args), {
      ...usual,
      env: { ...usual.env, ...variables, GILT_ANSWER: '/tmp/answer' },
      onProgress,
    }),
  );
}

/** For each package, the path of a tar of its files. */
export function unpackDebs(debs: FetchedFile[], build: Build): Promise<string[]> {
  const { host, folder, signal } = build;
  const each = (unpack: (deb: FetchedFile, tar: string) => Promise<unknown>): Promise<string[]> =>
    mapParallel(debs, availableParallelism(), async (deb) => {
      const tar = join(folder, randomId());
      await unpack(deb, tar);
      return tar;
    });
  if (findProgram('dpkg-deb', host.env)) {
    return each(({ source }, stdoutFile) =>
      runProgram('dpkg-deb', ['--fsys-tarfile', source.hostPath], { env: host.env, stdoutFile, signal }),
    );
  }
  return inContainer(build, async (machine, options) => {
    await machine.system.putFiles(machine, debs, 'root', options);
    return each(async ({ path }, tar) => {
      const stdout = createWriteStream(tar);
      const unpacking = machine.mustRun('dpkg-deb', ['dpkg-deb', '--fsys-tarfile', path], { ...options, stdout });
      await Promise.all([finished(stdout), unpacking.finally(() => stdout.end())]);
    });
  });
}

async function inContainer<T>(
  build: Build,
  work: (machine: Machine, options: CheckedOptions) => Promise<T>,
): Promise<T> {
  // This container is no step of the user's, so `--debug` has no use for it.
  const executor = new ContainerExecutor({ ...build, keepFailed: undefined });
  const options = stepOptions({ ...ROOT_SETTINGS, timeoutMs: STEP_TIMEOUT_MS }, build);
  return executor.inspect([await toolsLayer(executor, options, build)], (machine) => work(machine, options));
}

/** The image with the tools in it, as one cached layer, so that later builds need no registry. */
function toolsLayer(executor: ContainerExecutor, options: CheckedOptions, build: Build): Promise<HashedFile> {
  const { host, cache, folder, signal } = build;
  const [image, script] = [bootstrapImage(host), guestScript('install-debian-tools.sh')];
  return cache.derived({ format: 'debian-tools-1', image, script, arch: HOST_ARCHITECTURE }, async () => {
    build.onProgress?.({ type: 'output', line: `Installing Debian's tools in a container of ${image}` });
    const { layers } = await build.registries.pull(image).catch((cause) => {
      if (!(cause instanceof GiltError)) throw cause;
      throw new GiltError(cause.code, `Could not pull the image for Debian's tools: ${cause.message}`, {
        hint: 'Set GILT_BOOTSTRAP_IMAGE to a Debian image in a registry that you can reach.',
        cause,
      });
    });
    const install = shell(script, debianMirror(host.env) ?? '');
    const tools = await executor.run(layers, (machine) =>
      machine.mustRun("Installing Debian's tools", install, options),
    );
    return writeLayer([...(await treeOf([...layers, tools], cache)).entries()], join(folder, randomId()), signal);
  });
}
