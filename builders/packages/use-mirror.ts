import { readFile } from 'node:fs/promises';
import { rootCertificates } from 'node:tls';
import { ifExists } from '../../host/files.js';
import type { Machine } from '../../machine/machine.js';
import { guestScript, shell } from '../../machine/transport.js';
import type { Build } from '../build.js';
import { ROOT_SETTINGS, STEP_TIMEOUT_MS } from '../operations.js';
import { stepOptions } from '../step-options.js';
import { debianMirror } from './mirrors.js';

/** An image never holds the user's mirror, so each machine of a build is told of it. */
export async function useMirror(machine: Machine, build: Build): Promise<void> {
  const mirror = debianMirror(build.host.env);
  if (!mirror) return;
  const options = stepOptions({ ...ROOT_SETTINGS, timeoutMs: STEP_TIMEOUT_MS }, build);
  const stdin = options.env?.APT_CONFIG && (await trustedAuthorities(build.host.env));
  const script = shell(guestScript('use-mirror.sh'), mirror, new URL(mirror).hostname);
  await machine.mustRun('Setting the mirror', script, { ...options, stdin });
}

/** Those with which this process downloads from the mirror. */
async function trustedAuthorities({ NODE_EXTRA_CA_CERTS: file }: NodeJS.ProcessEnv): Promise<string> {
  return [...rootCertificates, (file && (await ifExists(readFile(file, 'utf8')))) ?? ''].join('\n');
}
