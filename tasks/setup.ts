import { mkdir, stat, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { Downloads } from '../builders/downloads.js';
import { StepCache } from '../builders/step-cache.js';
import { openAll } from '../desktop/opening.js';
import type { OsworldOptions } from '../desktop/osworld/options.js';
import { markUsed, useCaches } from '../host/caches.js';
import { GiltError } from '../host/errors.js';
import type { Host } from '../host/host.js';
import { type CallOptions, inStep, notify } from '../host/progress.js';
import { bounded } from '../host/waiting.js';
import type { Machine } from '../machine/machine.js';
import { taskEnv } from '../machine/variables.js';
import type { HashedFile } from '../registry/digest.js';
import type { SetupStep, Task } from './task.js';

export interface SetupOptions extends Omit<OsworldOptions, 'keepOutput'> {
  /** With `false`, files are downloaded again. */
  cache?: boolean;
}

type LocalStep = Exclude<SetupStep, { kind: 'download' }>;

/** Applies a task's `setup` to a running machine, and opens its programs. */
export async function applyTask(host: Host, machine: Machine, task: Task, options: SetupOptions): Promise<void> {
  await runSetup(host, machine, task, options);
  const outputs = join(host.paths.cacheFolder('osworld'), task.name);
  const keepOutput = async (name: string, content: Buffer): Promise<void> => {
    await mkdir(outputs, { recursive: true });
    await writeFile(join(outputs, name), content);
    await markUsed(outputs);
    notify(options, `Its output is in ${join(outputs, name)}`);
  };
  await openAll(machine, task.open, { ...options, keepOutput });
}

export async function runSetup(host: Host, machine: Machine, { setup }: Task, options: SetupOptions): Promise<void> {
  // Set-ups overlap all day on a busy host, and would keep `prune` out.
  using _caches = setup.some(({ kind }) => kind === 'download')
    ? await useCaches(host.paths, options.signal)
    : undefined;
  // First, so that a dead link leaves the guest as it was.
  for (const step of await withDownloads(host, setup, options))
    await inStep(step.title, options, () => runStep(machine, step, options)).catch((cause) => {
      if (!(cause instanceof GiltError)) throw cause;
      throw new GiltError(cause.code, `The setup failed at "${step.title}": ${cause.message}`, { ...cause, cause });
    });
}

function runStep(machine: Machine, step: LocalStep, { onProgress, signal }: CallOptions): Promise<void> {
  const { user = machine.settings.user, timeoutMs } = step;
  if (step.kind === 'files') return machine.system.putFiles(machine, step.files, user, { timeoutMs, signal });
  // A container's prepared state holds no processes, so a VM's must not either.
  const options = {
    user,
    env: taskEnv(machine.settings, step.env),
    timeoutMs,
    onProgress,
    signal,
    killLeftovers: true,
  };
  return machine.mustRun('Its command', machine.system.script(step.script), options);
}

async function withDownloads(host: Host, setup: SetupStep[], options: SetupOptions): Promise<LocalStep[]> {
  await using downloads = new Downloads(host);
  const cache = new StepCache(host.paths, { reusesSteps: true, reusesChoices: options.cache !== false });
  const steps: LocalStep[] = [];
  for (const step of setup) {
    if (step.kind !== 'download') {
      steps.push(step);
      continue;
    }
    const { url, sha256, path, mode, timeoutMs } = step;
    const fetch = (): Promise<HashedFile> =>
      inStep(`Download ${url}`, options, () =>
        bounded({ what: url, timeoutMs, signal: options.signal }, (signal) =>
          downloads.fetch(url, sha256, { ...options, signal }),
        ),
      );
    const known = sha256 ?? (await cache.choice({ url }, async () => (await fetch()).digest));
    const { path: hostPath, digest } = (await downloads.find(known)) ?? (await fetch());
    const { size } = await stat(hostPath);
    steps.push({ ...step, kind: 'files', files: [{ type: 'file', path, mode, size, source: { hostPath, digest } }] });
  }
  return steps;
}
