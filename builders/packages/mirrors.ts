import { GiltError } from '../../host/errors.js';

export function isWebAddress(text: string): boolean {
  return /^https?:\/\//.test(text) && URL.canParse(text);
}

export function debianMirror(env: NodeJS.ProcessEnv): string | undefined {
  return addressesIn(env, 'GILT_DEBIAN_MIRROR')[0];
}

/** use-mirror.sh writes this file, which has apt trust an HTTPS mirror. A minimal Debian has no certificate authorities. */
export function mirrorVariables(env: NodeJS.ProcessEnv): { APT_CONFIG?: string } {
  return debianMirror(env)?.startsWith('https:') ? { APT_CONFIG: '/run/gilt-apt.conf' } : {};
}

export function archiveMirrors(env: NodeJS.ProcessEnv): string[] {
  return addressesIn(env, 'GILT_ARCHIVE_MIRROR');
}

function addressesIn(env: NodeJS.ProcessEnv, variable: string): string[] {
  const addresses = env[variable]?.match(/[^\s,]+/g) ?? [];
  if (!addresses.every(isWebAddress)) throw new GiltError('usage', `${variable} must be an http or https URL`);
  return addresses.map((address) => address.replace(/\/+$/, ''));
}
