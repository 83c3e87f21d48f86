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
