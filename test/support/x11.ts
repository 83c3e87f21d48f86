import { expect } from 'vitest';
import { sh } from './system.js';

/** Perl that connects `X` to the display, and sets `$root` and the client's first `$id`. */
export const CONNECT_TO_X = `
  use Socket;
  socket X, AF_UNIX, SOCK_STREAM, 0; connect X, pack_sockaddr_un("/tmp/.X11-unix/X0") or die;
  syswrite X, pack "a x v v x6", "l", 11, 0;
  read X, $head, 8; read X, $setup, 4 * unpack "x6 v", $head;
  ($id, $vendor, $formats) = unpack "x4 V x8 v x3 C", $setup;
  $root = unpack "V", substr $setup, 32 + (($vendor + 3) & ~3) + 8 * $formats;`;

/** Debian's xdotool dies if any window closes during a search, even with `--sync`. */
export function untilWindow(title, action = '') {
  return `until found=$(xdotool search --onlyvisible --name ${title} ${action}); do sleep 0.5; done`;
}

export async function windowNames(overlay) {
  return (await sh(overlay, `${untilWindow('.', 'getwindowname %@')}; echo "$found"`)).split('\n');
}

/** Logs the pointer and key events that reach X, as `down 1 at 10,20` or `key 38 with 0`. */
const RECORDER = String.raw`${CONNECT_TO_X}
  # A window over the whole screen that the window manager leaves alone, with the focus.
  syswrite X, pack("C C v V V v6 V V V V", 1, 0, 10, $id, $root, 0, 0, 1024, 768, 0, 1, 0, 0xa00, 1, 0xd)
    . pack("C x v V", 8, 2, $id) . pack("C C v V V", 42, 1, 3, $id, 0) . pack("C x v", 43, 1);
  read X, $head, 32;
  open LOG, ">/tmp/events"; select LOG; $| = 1;
  exit if fork;
  close STDOUT; close STDERR;
  while (read X, $event, 32) {
    ($type, $code, $x, $y, $state) = unpack "C C x18 v v x4 v", $event;
    print "key $code with $state\n" if $type == 2;
    print "down $code at $x,$y", $state & 255 ? " with $state" : "", "\n" if $type == 4;
    print "up $code at $x,$y\n" if $type == 5 && $code < 4;
  }`;

/** Starts that log. The result checks that an action gives just these events. */
export async function recordEvents(overlay) {
  await overlay.exec(['perl', '-e', RECORDER]);
  return async (action, ...events) => {
    const before = Number(await sh(overlay, 'wc -l </tmp/events'));
    const result = await action();
    await expect.poll(() => sh(overlay, `tail -n +${before + 1} /tmp/events`)).toBe(events.join('\n'));
    return result;
  };
}

export const click = (button, place) => [`down ${button} at ${place}`, `up ${button} at ${place}`];
