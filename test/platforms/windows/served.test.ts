import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { execa } from 'execa';
import { expect, it, onTestFinished } from 'vitest';
import { packageFile } from '../../../host/package-files.js';
import { Machine } from '../../../machine/machine.js';
import { SERVER_CLIENTS } from '../../../platforms/qemu/foreign/servers.js';
import { ServedWindows } from '../../../platforms/windows/served.js';
import { WINDOWS } from '../../../platforms/windows/system.js';
import { scratch } from '../../support/files.js';
import { POWERSHELL } from './media.js';

/** The server runs in a folder, where "C:" is then a folder too. This host's clock and drives are not touched. */
const PROGRAMS = {
  'bin/powershell.exe': `#!/bin/sh
case $3 in
  Set-Date*) exec '${POWERSHELL}' -NoProfile -Command "function Set-Date([datetime] \\$to) { ([DateTimeOffset] \\$to).ToUnixTimeSeconds() }; $3" >clock ;;
  New-Item*) exec mkdir -p "$(echo "$3" | cut -d "'" -f 2)" ;;
esac
exec '${POWERSHELL}' "$@"`,
  'bin/schtasks.exe': `#!/bin/sh
echo "$1" >>tasks
[ "$1" != /Run ] || flock -n lock '${POWERSHELL}' -NoProfile -File "$PWD/C:/ProgramData/gilt/runner.ps1" >/dev/null 2>&1 &`,
};

it.each(['osworld', 'computer-server'])(
  "starts Windows' runner through %s, and carries its messages",
  { timeout: 120_000 },
  async (kind) => {
    const cwd = scratch(PROGRAMS);
    await execa('chmod', ['-R', '+x', cwd]);
    const env = { PATH: `${cwd}/bin:${process.env.PATH}`, HOME: cwd };
    const server = execa(
      'python3',
      [packageFile('test/platforms/qemu/foreign/stand-in/server.py'), kind, '0', '127.0.0.1'],
      {
        cwd,
        env,
        detached: true,
        reject: false,
      },
    );
    onTestFinished(() => void process.kill(-server.pid, 'SIGKILL'));
    const port = Number((await once(server.stdout, 'data'))[0]);
    const guest = new ServedWindows(
      SERVER_CLIENTS[kind](async () => connect(port, '127.0.0.1')),
      'user',
    );

    const before = Math.floor(Date.now() / 1000);
    for (const _ of ['boot', 'reset']) await guest.wake();
    expect(Number(readFileSync(join(cwd, 'clock')))).toBeGreaterThanOrEqual(before);
    expect(readFileSync(join(cwd, 'tasks'), 'utf8')).toBe('/Create\n/Run\n');
    const machine = new Machine(guest, { user: 'user', env: {} }, WINDOWS);
    const stdin = Buffer.from([0, 255, 13, 10]);
    expect(await machine.exec(['sh', '-c', 'cat; exit 3'], { stdin })).toMatchObject({ exitCode: 3, stdout: stdin });
  },
);
