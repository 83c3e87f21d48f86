import type { Host } from '../../host/host.js';
import { requireProgram } from '../../host/programs.js';

const PRCTL: Record<string, number> = { x64: 157, arm64: 167 };
const [SET_THP_DISABLE, SET_PTRACER, ANY] = [41, 0x59616d61, -1];

/**
 * The start of the command line of a QEMU whose memory is a private mapping. Both settings outlast the exec:
 * - Under Yama only an ancestor may read a process's memory, and any later gilt must do so for a snapshot. This gives the
 *   user's processes nothing that QEMU's control socket does not give them.
 * - Such a mapping gets no huge pages anyway, and QEMU's own would each hold 2 MiB for a few used pages.
 */
export function forWaking({ env }: Host, program: string): [string, ...string[]] {
  const prctl = process.platform === 'linux' && PRCTL[process.arch];
  if (!prctl) return [program];
  const settings = `syscall ${prctl}, ${SET_PTRACER}, ${ANY}, 0, 0, 0; syscall ${prctl}, ${SET_THP_DISABLE}, 1, 0, 0, 0`;
  return [requireProgram('perl', env), '-e', `${settings}; exec { $ARGV[0] } @ARGV or die "$ARGV[0]: $!\\n"`, program];
}
