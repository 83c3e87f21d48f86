import { chmod, copyFile, mkdir, rm } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { GiltError } from '../../host/errors.js';
import { ifExists } from '../../host/files.js';
import type { Host } from '../../host/host.js';
import { lock } from '../../host/locks.js';
import { type CallOptions, inStep } from '../../host/progress.js';
import { findQemu, findUefiFirmware } from '../../host/qemu.js';
import { createStaging } from '../../host/staging.js';
import { keyOf } from '../../registry/digest.js';
import { DEFAULT_HARDWARE, type Settings } from '../../registry/settings.js';
import type { Driver, MachineSpec } from '../driver.js';
import { Machine } from '../machine.js';
import { makeReady } from '../readiness.js';
import { guestScript, shell } from '../transport.js';
import { Agent } from './agent.js';
import { type Adoption, type Hardware, hardwareArguments, type Launch } from './command-line.js';
import { createLayer } from './disks.js';
import { waitForAgent } from './first-answer.js';
import { restoreDevices, saveDevices } from './migration.js';
import { chooseUplink, UPLINK_NOTICES } from './network.js';
import { runByQemuAgent } from './qemu-agent.js';
import { LOG_NAME, Vm } from './vm.js';
import { findWarmState, publishWarmState, retireWarmState, WARM_FILES, type WarmState } from './warm-states.js';

const BOOT_TIMEOUT_MS = 600_000;
const BOOT_ATTEMPTS = 3;
const WAKE_TIMEOUT_MS = 60_000;
export const TASK_DISK = WARM_FILES.disk;

export interface RunningVm {
  vm: Vm;
  agent: Agent;
  machine: Machine;
}

type BootSpec = Omit<MachineSpec, 'digest' | 'cold' | 'extras'> & Partial<Pick<MachineSpec, 'extras'>>;

export class QemuDriver implements Driver {
  readonly #host: Host;
  /** So that all handles to one VM in this process share a lane. */
  readonly #agents = new Map<string, { vm: Vm; agent: Agent }>();

  constructor(host: Host) {
    this.#host = host;
  }

  async prepare(spec: MachineSpec, call: CallOptions): Promise<void> {
    const hardware = await this.#hardware(spec, call);
    if (!spec.cold) await this.#warmState(spec, hardware, call);
  }

  async start(folder: string, spec: MachineSpec, call: CallOptions): Promise<Machine> {
    const hardware = await this.#hardware(spec, {});
    if (spec.cold) {
      const { machine } = await this.#boot(folder, spec, { hardware }, call);
      await makeReady(machine, spec.settings, call);
      return machine;
    }
    // One failure may be the host's. Two in a row count against the warm state, which is then made again.
    for (let attempt = 1; ; attempt++) {
      const warm = await this.#warmState(spec, hardware, call);
      try {
        return await this.#wake(folder, spec, hardware, warm, call);
      } catch (error) {
        if (attempt === 3 || !(error instanceof GiltError)) throw error;
        await this.destroy(folder);
        if (attempt === 1) continue;
        call.onProgress?.({
          type: 'notice',
          message: `The warm state does not wake, so it is made again. ${error.message}`,
        });
        await retireWarmState(warm);
      }
    }
  }

  /** Boots a machine for build steps, without its services. */
  async startForBuild(folder: string, spec: BootSpec, call: CallOptions, adoption?: Adoption): Promise<RunningVm> {
    return this.#boot(folder, spec, { hardware: await this.#hardware(spec, call), forBuild: true, adoption }, call);
  }

  async attach(folder: string, settings: Settings): Promise<Machine> {
    return (await this.reach(folder, settings)).machine;
  }

  async reach(folder: string, settings: Settings): Promise<RunningVm> {
    const vm = await Vm.find(this.#host, folder);
    if (!vm) throw new GiltError('machine-died', `There is no machine in ${folder}`);
    return this.#handles(vm, settings);
  }

  async location(): Promise<string> {
    return 'this host';
  }

  async pause(folder: string, settings: Settings): Promise<void> {
    const { vm, agent } = await this.reach(folder, settings);
    await agent.hangUp();
    using qmp = await vm.qmp();
    await qmp.execute('stop');
  }

  async resume(folder: string, settings: Settings): Promise<void> {
    const { vm, agent } = await this.reach(folder, settings);
    using qmp = await vm.qmp();
    await qmp.execute('cont');
    await agent.wake({ timeoutMs: WAKE_TIMEOUT_MS });
  }

  async isAlive(folder: string): Promise<boolean> {
    return (await Vm.find(this.#host, folder))?.isRunning ?? false;
  }

  async halt(folder: string): Promise<void> {
    (await Vm.find(this.#host, folder))?.freeze();
  }

  async destroy(folder: string): Promise<void> {
    await (await Vm.find(this.#host, folder))?.destroy();
  }

  async #hardware({ settings, network, emulate, gpus }: BootSpec, { onProgress }: CallOptions): Promise<Hardware> {
    if (settings.control === 'none') {
      throw new GiltError('unsupported', "This image's disk has no agent of gilt's, so nothing could reach into it", {
        hint: 'A build adds one. Write a recipe with "from: { image: NAME }", and start what that gives.',
      });
    }
    if (gpus !== undefined) {
      throw new GiltError('usage', 'A VM cannot be given GPUs', { hint: 'Use --gpus with a linux-docker image.' });
    }
    const found = await findQemu(this.#host);
    const uplink = chooseUplink(this.#host, network);
    const emulation =
      found.emulationReason && `Using TCG, QEMU's slower software emulation, because ${found.emulationReason}.`;
    for (const message of [emulation, UPLINK_NOTICES[uplink]]) if (message) onProgress?.({ type: 'notice', message });
    const { memory, cpus } = settings.resources;
    const devices = settings.hardware ?? DEFAULT_HARDWARE;
    return {
      qemu: emulate ? { ...found, accelerator: 'tcg' } : found,
      memory,
      cpus,
      display: settings.display,
      uplink,
      devices,
      uefi: devices.firmware === 'uefi' ? findUefiFirmware(found) : undefined,
    };
  }

  async #boot(folder: string, spec: BootSpec, launch: Omit<Launch, 'disks'>, call: CallOptions): Promise<RunningVm> {
    const deadline = { timeoutMs: BOOT_TIMEOUT_MS, signal: call.signal };
    let running: RunningVm | undefined;
    for (let attempt = 1; !running; attempt++) {
      const candidate = await this.#powerOn(folder, spec, launch);
      const answered = new AbortController();
      // If this fails, the wait for gilt's agent tells of it.
      if (launch.adoption) runByQemuAgent(candidate.vm, shell(launch.adoption.script), answered.signal).catch(() => {});
      if (
        await waitForAgent(candidate, deadline, { giveUpOnStall: attempt < BOOT_ATTEMPTS }).finally(() =>
          answered.abort(),
        )
      )
        running = candidate;
      else {
        call.onProgress?.({ type: 'notice', message: 'The guest stalled while booting, so it is booted again.' });
        await candidate.vm.destroy();
        for (const file of [join(folder, LOG_NAME), launch.ram?.file]) if (file) await rm(file);
      }
    }
    await running.machine.mustRun('Waiting for the boot', shell(guestScript('wait-for-boot.sh')), {
      user: 'root',
      ...deadline,
    });
    using qmp = await running.vm.qmp();
    await qmp.execute('set-action', { reboot: 'reset' });
    return running;
  }

  async #powerOn(folder: string, spec: BootSpec, launch: Omit<Launch, 'disks'>): Promise<RunningVm> {
    const lower = spec.files.map(({ path }) => path);
    const top = join(folder, TASK_DISK);
    await mkdir(folder, { recursive: true });
    await createLayer(this.#host, top, basename(lower.at(-1) ?? ''), spec.settings.resources.disk);
    return this.#handles(await Vm.launch(this.#host, folder, { ...launch, disks: [...lower, top] }), spec.settings);
  }

  async #wake(
    folder: string,
    spec: MachineSpec,
    hardware: Hardware,
    warm: WarmState,
    call: CallOptions,
  ): Promise<Machine> {
    const top = join(folder, TASK_DISK);
    await mkdir(folder, { recursive: true });
    await Promise.all([
      copyFile(join(warm.folder, WARM_FILES.blank), top),
      ifExists(copyFile(join(warm.folder, LOG_NAME), join(folder, LOG_NAME))),
    ]);
    const disks = [...spec.files.map(({ path }) => path), join(warm.folder, WARM_FILES.disk), top];
    const ram = { file: join(warm.folder, WARM_FILES.ram), shared: false };
    const { vm, agent, machine } = this.#handles(
      await Vm.launch(this.#host, folder, { hardware, disks, ram }, warm.id),
      spec.settings,
    );
    using qmp = await vm.qmp();
    await qmp.execute('set-action', { reboot: 'reset' });
    await restoreDevices(vm, qmp, join(warm.folder, WARM_FILES.devices));
    await agent.wake({ timeoutMs: WAKE_TIMEOUT_MS, signal: call.signal });
    return machine;
  }

  async #warmState(spec: MachineSpec, hardware: Hardware, call: CallOptions): Promise<WarmState> {
    const { paths } = this.#host;
    const key = keyOf([spec.digest, hardware.qemu.release, hardware.qemu.processor, hardwareArguments(hardware)]).slice(
      0,
      24,
    );
    const existing = await findWarmState(paths, key);
    if (existing) return existing;
    const deadline = { what: 'another process to make the warm state', timeoutMs: 3_600_000, signal: call.signal };
    using _lock = await lock(paths.lock(`warm-${key}`), deadline);
    return (
      (await findWarmState(paths, key)) ??
      inStep('Boot once and save the warm state', call, async () => {
        await using staging = await createStaging(paths);
        const folder = join(staging.folder, 'warm');
        await this.#bootAndSave(folder, spec, hardware, call).finally(() => this.destroy(folder));
        await rm(join(folder, 'machine.json'));
        await createLayer(this.#host, join(folder, WARM_FILES.blank), WARM_FILES.disk, spec.settings.resources.disk);
        for (const name of [WARM_FILES.disk, WARM_FILES.devices]) await chmod(join(folder, name), 0o400);
        return await publishWarmState(paths, key, spec.digest, folder);
      })
    );
  }

  async #bootAndSave(folder: string, spec: MachineSpec, hardware: Hardware, call: CallOptions): Promise<void> {
    const ram = { file: join(folder, WARM_FILES.ram), shared: true };
    const { vm, agent, machine } = await this.#boot(folder, spec, { hardware, ram }, call);
    await makeReady(machine, spec.settings, call);
    const settle = ['perl', '-e', guestScript('settle.pl')];
    await machine.mustRun('Waiting for the guest to settle', settle, {
      user: 'root',
      timeoutMs: BOOT_TIMEOUT_MS,
      signal: call.signal,
    });
    await agent.hangUp();
    using qmp = await vm.qmp();
    await saveDevices(vm, qmp, join(folder, WARM_FILES.devices));
  }

  #handles(vm: Vm, settings: Settings): RunningVm {
    if (!this.#agents.has(vm.id)) {
      for (const [id, known] of this.#agents) if (!known.vm.isRunning) this.#agents.delete(id);
    }
    const agent = this.#agents.get(vm.id)?.agent ?? new Agent(vm);
    this.#agents.set(vm.id, { vm, agent });
    const machine = new Machine(
      {
        run: (command) => agent.run(command),
        connect: (target) => (target === 'screen' ? vm.connect('screen') : agent.connect(target)),
        status: () => vm.status(),
        logs: () => vm.logs(),
      },
      settings,
    );
    return { vm, agent, machine };
  }
}
