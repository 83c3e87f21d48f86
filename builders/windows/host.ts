import { GiltError } from '../../host/errors.js';
import type { Host } from '../../host/host.js';

export async function checkHost(_host: Host, _emulate: boolean): Promise<string> {
  throw new GiltError('unsupported', 'This version of gilt cannot build these images');
}
