import type { GuestFile } from './files/host-files.js';
import type { TransferOptions } from './files/transfer.js';
import type { Machine } from './machine.js';

/** What the gateway asks of a guest. guest/commands/desktop.sh shows each one's arguments and output. */
export type Verb =
  | 'run'
  | 'open'
  | 'launch'
  | 'launch-line'
  | 'is-file'
  | 'is-folder'
  | 'list'
  | 'size'
  | 'read'
  | 'write'
  | 'append'
  | 'make-folder'
  | 'delete-folder'
  | 'delete-file'
  | 'type'
  | 'pointer'
  | 'scroll-sideways'
  | 'get-clipboard'
  | 'set-clipboard'
  | 'environment'
  | 'active-window'
  | 'windows'
  | 'geometry'
  | `window-${'name' | 'resize' | 'move' | 'minimize' | 'maximize' | 'activate' | 'close'}`;

/** What differs between operating systems in using a guest. On each, the user `root` is whoever may do anything. */
export interface GuestSystem {
  /** A command that runs `text` in the system's own shell, and stops at the first failure. */
  script(text: string): string[];
  /** A command for root that ends the command with this tag, and all that it started. */
  kill(tag: number): string[];
  /** Throws `unsupported` for a verb that the system lacks. */
  command(verb: Verb, args: string[]): string[];
  /** The full path, with forward slashes. A relative one, or one that starts with `~`, is in the user's home. */
  resolve(machine: Machine, path: string, options: TransferOptions): Promise<string>;
  /** Missing folders are made for `owner`, and those that exist keep their owner and mode. */
  putFiles(machine: Machine, files: GuestFile[], owner: string, options: TransferOptions): Promise<void>;
  /** A command for root that writes a tar of a folder as ".", or of a file as "./NAME". It follows `path` if that is a link. */
  pack(path: string): string[];
}
