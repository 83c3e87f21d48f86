import type { CheckedOptions } from '../machine/exec.js';
import type { Build } from './build.js';
import { mirrorVariables } from './packages/mirrors.js';

/** These reach a step but no cache key and no golden. */
const PROXY_VARIABLES = /^(https?|no)_proxy$/i;

/** How a step's commands run. */
export function stepOptions(
  { user, env, timeoutMs }: { user: string; env: Record<string, string>; timeoutMs: number },
  { host, epoch, onProgress, signal }: Build,
): CheckedOptions {
  return {
    user,
    env: {
      ...proxyVariables(host.env),
      ...mirrorVariables(host.env),
      DEBIAN_FRONTEND: 'noninteractive',
      SOURCE_DATE_EPOCH: `${epoch}`,
      ...env,
    },
    timeoutMs,
    onProgress,
    signal,
  };
}

export function proxyVariables(env: NodeJS.ProcessEnv): Record<string, string> {
  return Object.fromEntries(
    Object.entries(env).filter((pair): pair is [string, string] => PROXY_VARIABLES.test(pair[0]) && !!pair[1]),
  );
}
