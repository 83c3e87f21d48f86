import { novncTable } from '../host/package-files.js';
import { guestScript } from './transport.js';

const NAMED: Record<string, number> = { '\n': 0xff0d, '\r': 0xff0d, '\t': 0xff09, '\b': 0xff08 };
const UNICODE = 0x1000000;
/** Linux takes no longer argument. */
const WORDS_IN_AN_ARGUMENT = 5000;

/** A command for the scripts in guest/commands/ that talk to an X server. */
export function x11Command(scripts: string[], ...args: string[]): string[] {
  return ['perl', '-e', ['x11-connection.pl', ...scripts].map(guestScript).join(''), ...args];
}

/** Runs x11-helper.pl for one request, or with none for as long as its input lasts. */
export function helperCommand(request: string[] = []): string[] {
  const args = Array.from({ length: Math.ceil(request.length / WORDS_IN_AN_ARGUMENT) }, (_, index) =>
    request.slice(index * WORDS_IN_AN_ARGUMENT, (index + 1) * WORDS_IN_AN_ARGUMENT).join(' '),
  );
  return x11Command(['x11-keyboard.pl', 'activity.pl', 'x11-helper.pl'], ...args);
}

export function keysymOfCharacter(character: string): number {
  const point = character.codePointAt(0) ?? 0;
  return NAMED[character] ?? (point > 0xff ? UNICODE + point : point);
}

/** A key symbol as the helper takes it. Layouts have most characters under numbers from before Unicode. */
export function symbolWord(keysym: number): string {
  const older = keysym >> 24 === 1 ? olderSymbols().lookup(keysym - UNICODE) : keysym;
  return [...new Set([older, keysym])].map((number) => number.toString(16)).join('/');
}

export function typingRequest(text: string): string[] {
  return ['type', ...[...text.replaceAll('\r\n', '\n')].map((character) => symbolWord(keysymOfCharacter(character)))];
}

interface OlderSymbols {
  lookup(point: number): number;
}

let table: OlderSymbols | undefined;

function olderSymbols(): OlderSymbols {
  table ??= novncTable<OlderSymbols>('keysymdef');
  return table;
}
