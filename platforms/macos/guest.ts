import { setTimeout as sleep } from 'node:timers/promises';
import { GiltError, hasCode } from '../../host/errors.js';
import { lastLines } from '../../host/output-lines.js';
import { explainTimeout, poll } from '../../host/waiting.js';
import { Machine, type MachineSettings } from '../../machine/machine.js';
import { machineDied, shell, type Transport } from '../../machine/transport.js';
import { MAC_SCREEN, openScreen } from './screen.js';
import { ACCOUNT, MACOS, macScript } from './system.js';
import type { Vm } from './vm.js';

const BOOT_TIMEOUT_MS = 600_000;
const LOGIN_TIMEOUT_MS = 60_000;
const RETRY_MS = 250;
/** Early in a boot, sshd may answer before the accounts are known. */
const MAX_REFUSALS = 5;
const AS_ACCOUNT: MachineSettings = { user: ACCOUNT.name, env: { PATH: '/usr/bin:/bin:/usr/sbin:/sbin' } };

export function machineOf(vm: Vm, settings: MachineSettings): Machine {
  const transport: Transport = {
    screen: MAC_SCREEN,
    async run(command) {
      const exitCode = await vm.ssh.run((await vm.addresses()).ip, command);
      if (exitCode !== undefined) return exitCode;
      if (!(await vm.isRunning())) throw machineDied(await vm.logs());
      throw new GiltError('guest-failed', 'The SSH connection to the guest failed', {
        output: await vm.ssh.complaints(),
      });
    },
    async connect(target, isBackground) {
      const { ip, vnc } = await vm.addresses();
      return target === 'screen' ? openScreen(vnc, isBackground) : vm.ssh.connect(ip, target);
    },
    status: () => vm.status(),
    logs: () => vm.logs(),
  };
  return new Machine(transport, settings, MACOS);
}

/** Resolves once commands run, as any user. */
export async function waitForGuest(vm: Vm, signal: AbortSignal | undefined): Promise<void> {
  const machine = machineOf(vm, AS_ACCOUNT);
  const options = { timeoutMs: LOGIN_TIMEOUT_MS, signal };
  let refusals = 0;
  let isLocated = false;
  const logsIn = async (): Promise<boolean> => {
    await sleep(RETRY_MS);
    if (!(await vm.isRunning())) throw machineDied(await vm.logs());
    isLocated ||= !!(await vm.locate(signal));
    if (!isLocated) return false;
    try {
      return (await machine.exec(['true'], options)).exitCode === 0;
    } catch (error) {
      if (!hasCode(error, 'guest-failed')) throw error;
      if (!/Permission denied.*$/.test(await vm.ssh.complaints()) || ++refusals < MAX_REFUSALS) return false;
      throw new GiltError('guest-failed', `The guest refuses the user ${ACCOUNT.name} with Lume's usual password`, {
        hint: 'To give a bundle that account, run this before importing it: lume setup NAME',
      });
    }
  };
  await poll({ what: 'macOS to answer over SSH', timeoutMs: BOOT_TIMEOUT_MS, signal }, logsIn).catch(
    explainTimeout(async () => ({
      output: lastLines(`${await vm.logs()}\n${await vm.ssh.complaints()}`),
      hint: 'The guest needs Remote Login on. From macOS 15 on, the app that runs gilt needs the Local Network permission.',
    })),
  );
  await machine.mustRun('Setting up sudo', shell(macScript('allow-sudo.sh')), {
    ...options,
    stdin: `${ACCOUNT.password}\n`,
  });
}

/** Lets macOS switch itself off. Its disk is whole only after this. */
export async function shutDown(vm: Vm, timeoutMs: number, signal: AbortSignal | undefined): Promise<void> {
  // The guest may be gone before it can answer, so the order is given from behind the command's back.
  const order = shell('(sleep 1; exec /sbin/shutdown -h now) </dev/null >/dev/null 2>&1 &');
  await machineOf(vm, AS_ACCOUNT).mustRun('Shutting down', order, { user: 'root', timeoutMs, signal });
  await vm.waitForExit({ what: 'macOS to shut down', timeoutMs, signal });
  await vm.ssh.close();
  if (await vm.hasShutDown()) return;
  throw new GiltError('machine-died', 'The machine ended before macOS had shut down', {
    output: lastLines(await vm.logs()),
  });
}
