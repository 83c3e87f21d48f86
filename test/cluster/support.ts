import { execa } from 'execa';
import { expect, inject } from 'vitest';
import { CLI_FILE } from '../../host/package-files.js';
import { Gilt } from '../../index.js';
import { kubectl } from '../../scripts/cluster-setup.js';

export const { env, kubernetes } = inject('cluster');
export const START_FLAGS = ['--plain-http', '--pull-secret', 'login', '--worker-image', kubernetes.workerImage];

export function openCluster(options = {}, more = {}) {
  return Gilt.open({ env: { ...env, ...more }, on: 'kubernetes', kubernetes: { ...kubernetes, ...options } });
}

export function cli(args, options = {}) {
  const command = args.slice(0, args[0] === 'run' ? 1 : 2);
  const place = ['--on', 'kubernetes', '--context', 'private', '--namespace', 'gilt'];
  return execa(process.execPath, [CLI_FILE, ...command, ...place, ...args.slice(command.length)], {
    env,
    reject: false,
    ...options,
  });
}

export async function podOf(overlay) {
  return JSON.parse(await kubectl('get', 'pod', (await overlay.info()).pod, '--output', 'json'));
}

/** Only the pull secret, and no process of any pod. This process's namespace holds the node's too. */
export async function expectNothingLeft() {
  expect(await kubectl('get', 'pods,secrets', '--output', 'name')).toBe('secret/login');
  const processes = () => execa('pgrep', ['-af', 'qemu-system|pod/main.js|Xvnc|Xtigervnc'], { reject: false });
  await expect.poll(async () => (await processes()).stdout).toBe('');
}
