import { Writable } from 'node:stream';
import { StringDecoder } from 'node:string_decoder';
import { stripVTControlCharacters } from 'node:util';
import type { OnProgress } from './progress.js';

const TAIL_LINES = 20;
const MAX_LINE_LENGTH = 4000;

/** Reports a program's output line by line, and keeps the last lines for an error message. */
export class OutputLines extends Writable {
  readonly #onProgress: OnProgress | undefined;
  readonly #decoder = new StringDecoder();
  readonly #recent: string[] = [];
  #partial = '';

  constructor(onProgress?: OnProgress) {
    super();
    this.#onProgress = onProgress;
  }

  override _write(chunk: Buffer, _encoding: BufferEncoding, done: () => void): void {
    const lines = (this.#partial + this.#decoder.write(chunk)).split(/[\r\n]/);
    this.#partial = (lines.pop() ?? '').slice(0, MAX_LINE_LENGTH);
    for (const line of lines) this.#add(line);
    done();
  }

  /** Call once the program has ended: it also reports an unfinished last line. */
  tail(): string {
    this.#add(this.#partial);
    this.#partial = '';
    return this.#recent.join('\n');
  }

  #add(raw: string): void {
    const line = stripVTControlCharacters(raw.slice(0, MAX_LINE_LENGTH)).trimEnd();
    if (!line) return;
    this.#recent.push(line);
    if (this.#recent.length > TAIL_LINES) this.#recent.shift();
    this.#onProgress?.({ type: 'output', line });
  }
}

export function lastLines(text: string): string {
  const lines = new OutputLines();
  lines.write(text.slice(-TAIL_LINES * MAX_LINE_LENGTH));
  return lines.tail();
}
