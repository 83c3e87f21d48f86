import { chmodSync, mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import { expect, it } from 'vitest';
import { scratch } from '../support/files.js';
import { addDisks, emptyStore } from '../support/registry.js';
import { CLI } from '../support/system.js';

/** What is typed before the tab key, and the arguments that gilt then gets. */
const LINES = {
  'ima\tinf\toff\t': 'image info office',
  'image clone --format j\t--forc\tof\tx': 'image clone --format json --force office x',
  'overlay reset ta\t': 'overlay reset task-1',
  'image create linux-q\t': 'image create linux-qemu',
  'image import di\t': 'image import disk.qcow2',
};

/** Types into a real shell on a terminal, and waits for each line's result. */
const TYPIST = `
import os, pty, select, sys, time
shell, setup, *lines = sys.argv[1:]
pid, terminal = pty.fork()
if pid == 0: os.execvp('sh', ['sh', '-c', 'exec ' + shell])
def enter(text, until):
    os.write(terminal, text.encode() + b'\\r')
    deadline, seen = time.time() + 60, b''
    while not until():
        if time.time() > deadline: sys.exit(repr(seen))
        if select.select([terminal], [], [], 0.05)[0]: seen += os.read(terminal, 65536)
enter(setup + '; touch calls', lambda: os.path.exists('calls'))
for count, line in enumerate(lines): enter('gilt ' + line, lambda: len(open('calls').readlines()) > count)
print(open('calls').read())
`;

it.each([
  ['bash --norc', 'source <(gilt completion bash)'],
  ['zsh -f', 'autoload -U compinit; compinit -u -D; source <(gilt completion zsh)'],
  ['fish --no-config', 'gilt completion fish | source'],
])('completes commands, flags, names and files in %s', async (shell, setup) => {
  const store = emptyStore();
  await addDisks(store, 'office', 1000);
  mkdirSync(join(store.context.host.paths.dataFolder('overlays'), 'task-1'));
  const cwd = scratch({
    'disk.qcow2': '',
    'bin/gilt': `#!/bin/sh\ncase $1 in complet*) exec '${process.execPath}' '${CLI}' "$@" ;; esac\necho "$@" >>calls`,
  });
  chmodSync(join(cwd, 'bin/gilt'), 0o755);
  const env = { ...store.env, PATH: `${cwd}/bin:${process.env.PATH}`, TERM: 'xterm' };
  const { stdout } = await execa('python3', ['-c', TYPIST, shell, setup, ...Object.keys(LINES)], { cwd, env });
  expect(stdout.trim().split('\n')).toEqual(Object.values(LINES));
});
