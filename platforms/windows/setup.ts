import { mkdir, stat, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { z } from 'zod';
import type { Build } from '../../builders/build.js';
import { DisplayClient } from '../../desktop/display-client.js';
import { encodeFrame } from '../../desktop/pictures.js';
import { GiltError } from '../../host/errors.js';
import { randomId } from '../../host/files.js';
import { lastLines } from '../../host/output-lines.js';
import { formatDuration, formatSize, GiB, MiB, parseDuration } from '../../host/units.js';
import { poll } from '../../host/waiting.js';
import { parseForeign } from '../../registry/oci.js';
import { TASK_DISK } from '../qemu/driver.js';
import type { BootSpec } from '../qemu/hardware.js';
import type { Vm } from '../qemu/vm.js';
import { RUN_SETUP } from './answer-file.js';
import { GILT_FOLDER } from './channel.js';
import { WindowsDriver } from './driver.js';

const WATCH_PORT = 8006;
export interface SetupJob {
  folder: string;
  spec: BootSpec;
  /** Without one, the disk holds Windows already. */
  installer?: string;
  medium: string;
}

/** What guest/windows/resident/setup.ps1 writes last. The runner deletes it at its first request. */
const reportSchema = z.object({ evaluation_minutes: z.int().min(0).max(1e8).nullable() });
export type SetupReport = z.infer<typeof reportSchema>;

const MAX_BOOTS = 12;
const TICK_MS = 500;
const STALL = '30m';
const MAX_STALLS = 24;
/** An idle Windows writes its logs, but less than this. */
const PROGRESS_BYTES = 32 * MiB;
/** "Press any key" is shown for 5 seconds, soon after the firmware has started the CD. */
const KEY_PRESSES = 20;
const CD_STARTED = /BdsDxe: starting Boot\w{4} "UEFI QEMU DVD-ROM/;
const PHASES = ['Copying Windows to the disk', 'Setting up devices and settings', 'Making the account and logging in'];
const GUEST_LOGS = [`${GILT_FOLDER}/setup.log`, 'C:/Windows/Panther/setuperr.log', 'C:/Windows/Panther/setupact.log'];

/** Follows Windows' setup through its reboots and power-offs, until the guest has reported and shut down. */
export class Setup {
  readonly #job: SetupJob;
  readonly #build: Build;
  readonly #stallMs: number;
  readonly #started = performance.now();
  #vm: Vm | undefined;
  #progress = { at: performance.now(), bytes: 0, lines: 0 };

  constructor(job: SetupJob, build: Build) {
    const { GILT_SETUP_STALL: stall = '' } = build.host.env;
    this.#job = job;
    this.#build = build;
    this.#stallMs = parseDuration(stall || STALL) ?? 0;
    if (!this.#stallMs) throw new GiltError('usage', `GILT_SETUP_STALL must be a time such as 45m, not "${stall}"`);
  }

  async run(): Promise<SetupReport> {
    const { folder, spec, installer, medium } = this.#job;
    const driver = this.#build.drivers.get(WindowsDriver);
    using _page = await this.#build.watchScreen?.(async () => (this.#vm as Vm).connect('screen'), WATCH_PORT);
    try {
      for (let boot = 0; boot < MAX_BOOTS; boot++) {
        this.#tell(installer ? `Boot ${boot + 1}: ${PHASES[boot] ?? 'Going on'}` : "Waiting for QEMU's guest agent");
        await driver.destroy(folder);
        this.#vm = await driver.startForSetup(folder, spec, installer ? [installer, medium] : [medium]);
        const report = await this.#follow(this.#vm, installer !== undefined && boot === 0);
        if (report) return report;
      }
      throw await this.#failure(`Windows restarted ${MAX_BOOTS} times and did not finish`);
    } finally {
      await driver.destroy(folder);
    }
  }

  /** Nothing when this boot has ended with no report. */
  async #follow(vm: Vm, isFirst: boolean): Promise<SetupReport | undefined> {
    const { signal } = this.#build;
    const ended = new AbortController();
    let report: Buffer | undefined;
    const asking = async (): Promise<void> => {
      report = await this.#askForReport(vm, ended.signal);
    };
    // The machine's end or a stall tells of a failure here.
    asking().catch(() => {});
    try {
      for (let presses = isFirst ? KEY_PRESSES : 0; vm.isRunning && !report; await sleep(TICK_MS, null, { signal })) {
        const log = await vm.logs();
        // On a later boot a key would start setup all over.
        if (presses > 0 && CD_STARTED.test(log) && presses--) await pressKey(vm);
        await this.#checkProgress(log);
      }
    } finally {
      ended.abort();
    }
    if ((await vm.status()) === 'failed' || /^qemu-system\S*: (?!warning)/m.test(await vm.logs()))
      throw await this.#failure('QEMU ended during the setup');
    if (!report) return undefined;
    this.#tell('Shutting down');
    await vm.qemuAgent.tell('guest-shutdown', { signal });
    await poll({ what: 'Windows to shut down', timeoutMs: this.#stallMs, signal }, async () => !vm.isRunning);
    return parseForeign(reportSchema, report, "The guest's report");
  }

  async #askForReport({ qemuAgent }: Vm, signal: AbortSignal): Promise<Buffer> {
    const patience = { timeoutMs: this.#stallMs * MAX_STALLS, signal };
    if (!this.#job.installer) await qemuAgent.start(RUN_SETUP, patience);
    for (; ; await sleep(TICK_MS * 4, null, { signal })) {
      // The agent goes away for a moment when it is installed again.
      const report = await qemuAgent.readFile(`${GILT_FOLDER}/report.json`, patience).catch(() => undefined);
      if (report) return report;
    }
  }

  async #checkProgress(log: string): Promise<void> {
    const lines = [...log.matchAll(/^gilt(-failed)?: (.*)\n/gm)];
    const { size } = await stat(join(this.#job.folder, TASK_DISK));
    const { at, bytes, lines: told } = this.#progress;
    for (const [, failed, text = ''] of lines.slice(told)) {
      if (failed) throw await this.#failure(`Setting Windows up failed: ${text}`);
      this.#tell(text);
    }
    if (Math.floor(size / GiB) > Math.floor(bytes / GiB) && size - bytes > PROGRESS_BYTES)
      this.#tell(`${formatSize(size)} written`);
    if (lines.length > told || size - bytes > PROGRESS_BYTES)
      this.#progress = { at: performance.now(), bytes: size, lines: lines.length };
    else if (performance.now() - at > this.#stallMs)
      throw await this.#failure(`Windows' setup has made no progress for ${formatDuration(this.#stallMs)}`);
    if (performance.now() - this.#started > this.#stallMs * MAX_STALLS)
      throw await this.#failure(`Windows' setup did not finish within ${formatDuration(this.#stallMs * MAX_STALLS)}`);
  }

  /** Keeps whatever the machine can still give. */
  async #failure(message: string): Promise<GiltError> {
    const vm = this.#vm as Vm;
    const folder = join(this.#build.host.paths.logs, `windows-setup-${randomId().slice(0, 6)}`);
    const log = await vm.logs();
    await mkdir(folder, { recursive: true });
    await writeFile(join(folder, 'console.log'), log);
    const keepScreen = async (): Promise<void> => {
      using display = await DisplayClient.open(await vm.connect('screen'));
      await writeFile(join(folder, 'screen.png'), await encodeFrame(await display.capture()));
    };
    const keepLogs = async (): Promise<void> => {
      for (const path of GUEST_LOGS) {
        const content = await vm.qemuAgent.readFile(path, { timeoutMs: 5000, signal: AbortSignal.timeout(10_000) });
        if (content) await writeFile(join(folder, path.replace(/.*\//, '')), content);
      }
    };
    await Promise.allSettled([keepScreen(), keepLogs()]);
    const byHand = " A disk without QEMU's guest agent needs gilt\\setup.ps1 on the CD run by hand, as administrator.";
    return new GiltError('guest-failed', message, {
      output: lastLines(log.replace(/\p{Cc}\[[\d;=]*[a-z]/giu, '')),
      hint: `The last screen and the logs are in ${folder}.${this.#job.installer ? '' : byHand}`,
    });
  }

  #tell(line: string): void {
    this.#build.onProgress?.({ type: 'output', line });
  }
}

/** A letter, since Enter or Space would press whichever button setup shows by then. */
async function pressKey(vm: Vm): Promise<void> {
  using qmp = await vm.qmp();
  await qmp.execute('send-key', { keys: [{ type: 'qcode', data: 'x' }] });
}
