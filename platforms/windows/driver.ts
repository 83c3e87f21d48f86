import type { CallOptions } from '../../host/progress.js';
import { notify } from '../../host/progress.js';
import type { MachineSpec } from '../../machine/driver.js';
import type { Settings } from '../../registry/settings.js';
import { QemuDriver } from '../qemu/driver.js';
import { windowsGuest } from './guest.js';

const WARNING_MS = 14 * 86_400_000;

export class WindowsDriver extends QemuDriver {
  protected override readonly guestOf = windowsGuest;

  override prepare(spec: MachineSpec, call: CallOptions): Promise<void> {
    warnOfExpiry(spec.settings, call);
    return super.prepare(spec, call);
  }
}

/** The days of an evaluation go on in a golden, and the clock of each overlay is the real one. */
function warnOfExpiry({ licence_expires_at: expiry }: Settings, call: CallOptions): void {
  const left = expiry ? Date.parse(expiry) - Date.now() : Infinity;
  if (left > WARNING_MS) return;
  const when = `${left > 0 ? 'expires' : 'expired'} on ${expiry?.slice(0, 10)}`;
  const message = `Warning: this evaluation of Windows ${when}, after which it shuts down every hour. Install it again with: gilt image create RECIPE --no-cache`;
  notify(call, message);
}
