import { GiltError } from '../host/errors.js';
import { quote } from './mistakes.js';
import type { From } from './recipe.js';
import { suggest } from './suggestions.js';

/** Without hashes: a lock records each at its first download. */
const CLOUD_IMAGES = new Map([
  ['ubuntu', 'https://cloud-images.ubuntu.com/releases/noble/release/ubuntu-24.04-server-cloudimg-amd64.img'],
  [
    'fedora',
    'https://download.fedoraproject.org/pub/fedora/linux/releases/44/Cloud/x86_64/images/Fedora-Cloud-Base-Generic-44-1.7.x86_64.qcow2',
  ],
]);

export function cloudImageOf(distro: string): From {
  const disk = CLOUD_IMAGES.get(distro.toLowerCase());
  if (disk) return { disk };
  const advice = suggest(distro, [...CLOUD_IMAGES.keys()], 'distributions');
  throw new GiltError('usage', `unknown distribution ${quote(distro)}; ${advice}`);
}
