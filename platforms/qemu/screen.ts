import type { Point, ScreenQuirks } from '../../machine/transport.js';

export const QEMU_SCREEN: ScreenQuirks = { onTablet };

/**
 * What to tell QEMU so that the pointer lands on `[x, y]`. It scales to its tablet's range by a width rounded up to 16,
 * and both it and the guest then round down.
 */
function onTablet([x, y]: Point, width: number): Point {
  return [Math.floor(((x + 1) * Math.ceil(width / 16) * 16) / width), y + 1];
}
