import { execa } from 'execa';
import { CLI_FILE, packageFile } from '../../host/package-files.js';
import { asRoot } from '../../scripts/private-docker.js';

/** Port 7001 greets, and 7002 sends back all that it gets. */
const NEIGHBOUR = `
  const { createServer } = require('node:net');
  createServer((client) => client.on('error', () => {}).end('hello')).listen(7001, '0.0.0.0');
  createServer((client) => client.on('error', () => {}).pipe(client)).listen(7002, '0.0.0.0', () => console.log('ready'));`;

/**
 * Runs a script from this folder as root on the host that test-network.sh makes, and returns the lines that it printed.
 * The store's service must not run meanwhile, unless it may be outside that host.
 */
export async function inTestNetwork({ env }, script, ...args) {
  const variables = Object.entries({ ...env, PATH: process.env.PATH }).map(([name, value]) => `${name}=${value}`);
  const command = [
    ...[
      'sh',
      packageFile('test/support/test-network.sh'),
      NEIGHBOUR,
      process.execPath,
      packageFile(`test/support/${script}`),
    ],
    ...[`${process.getuid()}`, `${process.getgid()}`, CLI_FILE, ...args],
  ];
  return (await execa(...asRoot('unshare', '--net', '--mount', 'env', ...variables, ...command))).stdout.split('\n');
}
