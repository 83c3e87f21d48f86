import { mkdirSync, mkdtempSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, inject } from 'vitest';
import { packageFile } from '../../../host/package-files.js';
import { findProgram } from '../../../host/programs.js';
import { quoted } from '../../../platforms/macos/system.js';
import { openLoneStore } from '../../support/system.js';
import { MACHINES, runningMachines } from './stand-in/vm.js';

const NEEDED = ['ssh', 'sshd', 'sudo', 'zsh', 'bsdtar', 'Xvnc', 'xev', 'xsetroot', 'python3', 'ip', 'pgrep'];

/** A made-up Mac: a PATH with the stand-in for Lume, and a real ssh that has a way to its guests. */
export function makeMac() {
  const system = { PATH: '/usr/sbin:/usr/bin:/sbin:/bin' };
  expect(NEEDED.filter((name) => !findProgram(name, system))).toEqual([]);
  const folder = mkdtempSync(join(inject('root'), 'mac-'));
  const standIn = (name) => packageFile('test/platforms/macos/stand-in', name);
  const programs = {
    lume: [process.execPath, standIn('lume.js'), folder],
    ssh: [findProgram('ssh', system), '-o', `ProxyCommand=${quoted(['sh', standIn('reach.sh'), folder])} %h %p`],
  };
  for (const name of ['bin', MACHINES]) mkdirSync(join(folder, name));
  for (const [name, words] of Object.entries(programs))
    writeFileSync(join(folder, 'bin', name), `#!/bin/sh\nexec ${quoted(words)} "$@"\n`, { mode: 0o755 });
  const ipsw = join(folder, 'macOS.ipsw');
  writeFileSync(ipsw, 'PK, as a zip file starts');
  return {
    folder,
    ipsw,
    openStore: (name) => openLoneStore(name, { env: { PATH: `${folder}/bin:${process.env.PATH}` } }),
    running: () => runningMachines(folder),
    timesCalled: (command) => readFileSync(join(folder, 'calls'), 'utf8').split(`${command}\n`).length - 1,
  };
}
