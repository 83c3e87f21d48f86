import { GiltError } from '../../host/errors.js';
import type { Host } from '../../host/host.js';
import { requireProgram } from '../../host/programs.js';
import { INSTALL_HINT, runLume } from './lume.js';
import { SSH } from './ssh.js';

/** The release whose flags and output gilt was written against. */
const OLDEST = '0.5.3';

export async function checkHost(host: Host): Promise<string> {
  const answer = await runLume(host, ['--version'], {});
  const [version] = /\d+\.\d+\.\d+/.exec(answer) ?? [];
  if (!version || version.localeCompare(OLDEST, 'en', { numeric: true }) < 0) {
    throw new GiltError('unsupported', `gilt needs Lume ${OLDEST} or later, and this is ${version ?? 'unknown'}`, {
      hint: INSTALL_HINT,
    });
  }
  requireProgram(SSH, host.env);
  return `Lume ${version}`;
}
