import { guestScript, shell } from './transport.js';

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

/** What differs between operating systems in using a desktop. */
export interface GuestSystem {
  command(verb: Verb, args: string[]): string[];
}

export const LINUX: GuestSystem = {
  command: (verb, args) =>
    verb === 'type' || verb === 'geometry'
      ? ['perl', '-e', guestScript('x11.pl'), verb, ...args]
      : shell(guestScript('desktop.sh'), verb, ...args),
};
