import { createReadStream } from 'node:fs';
import { mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Downloads } from '../../builders/downloads.js';
import { StepCache } from '../../builders/step-cache.js';
import { markUsed, useCaches } from '../../host/caches.js';
import { GiltError, messageOf } from '../../host/errors.js';
import { lastLines } from '../../host/output-lines.js';
import { type CallOptions, inStep, notify } from '../../host/progress.js';
import { poll } from '../../host/waiting.js';
import type { Machine } from '../../machine/machine.js';
import type { Context } from '../../overlays/context.js';
import type { ManagedOverlay } from '../../overlays/manager.js';
import type { HashedFile } from '../../registry/digest.js';
import { DEFAULT_DISPLAY, DEFAULT_SERVER, type Settings } from '../../registry/settings.js';
import { Chrome } from './chrome.js';
import { Osworld } from './operations.js';
import { readTask, type TaskStep } from './task.js';

export interface SetupOptions extends CallOptions {
  /** What `{CLIENT_PASSWORD}` stands for: the image's, or "password", by default. */
  password?: string;
  /** With `false`, files are downloaded again. */
  cache?: boolean;
}

const UNTIL_TIMEOUT_MS = 600_000;
const RETRY_MS = 300;

interface Scene extends SetupOptions {
  machine: Machine;
  guest: Osworld;
  /** Each address's file on the host. */
  downloaded: Map<string, string>;
  /** Where `stdout` and `stderr` are kept. */
  outputs: string;
}

/** Applies the `config` steps of an OSWorld task to an overlay. */
export async function applyTask(
  context: Context,
  overlay: ManagedOverlay,
  source: string | object,
  options: SetupOptions,
): Promise<void> {
  const task = await readTask(source);
  const machine = await overlay.machine();
  using caches = await useCaches(context.host.paths, options.signal);
  const scene: Scene = {
    ...options,
    machine,
    guest: new Osworld(machine, options.signal),
    // First, so that a dead link leaves the guest as it was.
    downloaded: await downloadAll(context, task.steps, options),
    outputs: join(context.host.paths.cacheFolder('osworld'), task.id.replace(/[^\w-]/g, '_').slice(0, 100)),
  };
  for (const [index, step] of task.steps.entries()) {
    // Set-ups overlap all day on a busy host, and would keep `prune` out.
    if (task.steps.slice(index).every(({ type }) => type !== 'download')) caches[Symbol.dispose]();
    await inStep(titleOf(step), options, () => applyStep(step, scene)).catch((error) => {
      if (!(error instanceof GiltError)) throw error;
      const { output, hint } = error;
      throw new GiltError('guest-failed', `Step ${index + 1} (${step.type}) failed: ${messageOf(error)}`, {
        output,
        hint,
      });
    });
  }
}

async function downloadAll({ host }: Context, steps: TaskStep[], options: SetupOptions): Promise<Map<string, string>> {
  await using downloads = new Downloads(host);
  const cache = new StepCache(host.paths, { reusesSteps: true, reusesChoices: options.cache !== false });
  const files = new Map<string, string>();
  for (const { url } of steps.flatMap((step) => (step.type === 'download' ? step.files : []))) {
    const fetch = (): Promise<HashedFile> =>
      inStep(`Download ${url}`, options, () => downloads.fetch(url, undefined, options));
    const digest = await cache.choice({ url }, async () => (await fetch()).digest);
    files.set(url, ((await downloads.find(digest)) ?? (await fetch())).path);
  }
  return files;
}

async function applyStep(step: TaskStep, scene: Scene): Promise<void> {
  const { guest, machine, downloaded, signal, onProgress } = scene;
  switch (step.type) {
    case 'download':
    case 'upload_file':
      for (const file of step.files) {
        const content = createReadStream('url' in file ? (downloaded.get(file.url) as string) : file.local_path);
        await guest.write(file.path, content).finally(() => content.destroy());
      }
      return;
    case 'launch':
      return guest.launch(step);
    case 'open':
      return guest.open(step.path);
    case 'execute':
    case 'command':
      return execute(step, scene);
    case 'sleep':
      return sleep(step.seconds * 1000, undefined, { signal });
    case 'activate_window':
    case 'close_window':
      if (await guest.window(step.type === 'close_window' ? 'close' : 'activate', step)) return;
      return notify({ onProgress }, `Warning: there is no window "${step.window_name}".`);
    case 'chrome_open_tabs':
      return new Chrome(machine, scene).open(step.urls_to_open);
    case 'chrome_close_tabs':
      return new Chrome(machine, scene).close(step.urls_to_close);
  }
}

/** As in OSWorld, a command that fails does not end the set-up. */
async function execute(step: TaskStep & { type: 'execute' | 'command' }, scene: Scene): Promise<void> {
  const { guest, outputs, signal, onProgress } = scene;
  const filled = (text: string): string => fillIn(text, scene);
  const command = {
    ...step,
    command: typeof step.command === 'string' ? filled(step.command) : step.command.map(filled),
  };
  const isRepeated = Object.keys(step.until).length > 0;
  const result = await poll({ what: 'its "until" to be met', timeoutMs: UNTIL_TIMEOUT_MS, signal }, async () => {
    const attempt = await guest.execute(command);
    const says = (stream: 'stdout' | 'stderr'): boolean =>
      step.until[stream] !== undefined && attempt[stream].includes(step.until[stream]);
    if (!isRepeated || attempt.exitCode === step.until.returncode || says('stdout') || says('stderr')) return attempt;
    return sleep(RETRY_MS, undefined, { signal });
  });
  if (result.exitCode !== 0 && !isRepeated) {
    const complaint = lastLines(`${result.stderr}`).trim();
    onProgress?.({
      type: 'notice',
      message: `Warning: ${titleOf(step)} exited with code ${result.exitCode}. ${complaint}`.trim(),
    });
  }
  for (const stream of ['stdout', 'stderr'] as const) {
    if (!step[stream]) continue;
    await mkdir(outputs, { recursive: true });
    await writeFile(join(outputs, step[stream]), result[stream]);
    await markUsed(outputs);
    notify({ onProgress }, `Its ${stream} is in ${join(outputs, step[stream])}`);
  }
}

function fillIn(text: string, { machine, password }: Scene): string {
  const { display: { width, height } = DEFAULT_DISPLAY, server = DEFAULT_SERVER } = machine.settings as Settings;
  const values: Record<string, unknown> = {
    CLIENT_PASSWORD: password ?? server.password,
    SCREEN_WIDTH: width,
    SCREEN_HEIGHT: height,
    SCREEN_WIDTH_HALF: Math.floor(width / 2),
    SCREEN_HEIGHT_HALF: Math.floor(height / 2),
  };
  return text.replace(/\{([A-Z_]+)\}/g, (whole, name) => `${values[name] ?? whole}`);
}

function titleOf({ type, ...parameters }: TaskStep): string {
  const [first] = Object.values(parameters);
  const subject = [first]
    .flat()
    .map((item) => item?.path ?? item)
    .join(' ');
  return `${type} ${subject}`.replace(/\s+/g, ' ').slice(0, 100);
}
