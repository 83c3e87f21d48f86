import { readdir, readFile } from 'node:fs/promises';
import { packageFile } from '../../host/package-files.js';
import type { GuestCommand } from '../../machine/transport.js';
import type { ServerClient } from '../qemu/foreign/servers.js';
import { GILT_FOLDER } from './channel.js';
import { WindowsRunner } from './runner.js';
import { commandLineOf } from './system.js';

const RESIDENT = packageFile('guest/windows/resident');
const START = ['schtasks.exe', '/Run', '/TN', 'gilt-runner'];

/** Commands in a Windows guest. The server carries the runner's messages, as QEMU's agent does elsewhere. */
export class ServedWindows {
  readonly #server: ServerClient;
  readonly #runner: WindowsRunner;

  constructor(server: ServerClient, user: string) {
    this.#server = server;
    const start = async (argv: string[]): Promise<void> => void (await server.shell(commandLineOf(argv)));
    this.#runner = new WindowsRunner({ ...server, start }, user);
  }

  run(command: GuestCommand): Promise<number> {
    return this.#runner.run(command);
  }

  /** Sets the clock. After a boot it also starts the runner, which so becomes part of the warm state. */
  async wake(signal: AbortSignal | undefined): Promise<void> {
    const now = `[DateTimeOffset]::FromUnixTimeMilliseconds(${Date.now()}).LocalDateTime`;
    await this.#powershell(`Set-Date (${now})`, signal);
    const runner = await this.#server.readFile(`${GILT_FOLDER}/runner.ps1`);
    if (runner?.equals(await readFile(`${RESIDENT}/runner.ps1`))) return;
    await this.#powershell(`New-Item -Force -ItemType Directory '${GILT_FOLDER}/spool'`, signal);
    for (const name of await readdir(RESIDENT))
      await this.#server.writeFile(`${GILT_FOLDER}/${name}`, await readFile(`${RESIDENT}/${name}`));
    const task = `${GILT_FOLDER}/runner.xml`.replaceAll('/', '\\');
    for (const argv of [['schtasks.exe', '/Create', '/F', '/TN', 'gilt-runner', '/XML', task], START])
      await this.#server.shell(commandLineOf(argv), signal);
  }

  #powershell(command: string, signal: AbortSignal | undefined): Promise<string> {
    return this.#server.shell(`powershell.exe -NoProfile -Command "${command}"`, signal);
  }
}
