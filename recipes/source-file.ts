import { readFile, stat } from 'node:fs/promises';
import { hasCode, messageOf } from '../host/errors.js';
import { formatSize } from '../host/units.js';
import { LIMITS } from './limits.js';
import { type Mistake, quote } from './mistakes.js';

export type KeyPath = readonly PropertyKey[];

/** The text of one recipe or fragment, and the mistakes found in it so far. */
export class SourceFile {
  readonly path: string;
  readonly text: string;
  readonly #lineStarts: number[];
  readonly #mistakes = new Map<string, Mistake>();

  constructor(path: string, text: string) {
    this.path = path;
    this.text = text.replace(/\r\n?/g, '\n');
    this.#lineStarts = [0, ...Array.from(this.text.matchAll(/\n/g), ({ index }) => index + 1)];
  }

  /** A file that cannot be read comes back empty, with the reason as its mistake. */
  static async read(path: string): Promise<SourceFile> {
    const refuse = (reason: string): SourceFile => {
      const file = new SourceFile(path, '');
      file.report(0, [], reason);
      return file;
    };
    try {
      const { size } = await stat(path);
      if (size > LIMITS.fileBytes) {
        return refuse(`the file has ${size} bytes, over the limit of ${formatSize(LIMITS.fileBytes)}`);
      }
      const text = new TextDecoder('utf-8', { fatal: true }).decode(await readFile(path));
      return text.includes('\0') ? refuse(NOT_UTF8) : new SourceFile(path, text);
    } catch (error) {
      if (hasCode(error, 'ERR_ENCODING_INVALID_ENCODED_DATA')) return refuse(NOT_UTF8);
      return refuse(`the file cannot be read (${messageOf(error)})`);
    }
  }

  /** In reading order. */
  get mistakes(): Mistake[] {
    return [...this.#mistakes.values()].sort((a, b) => a.line - b.line || a.column - b.column);
  }

  /** Text that several aliases share is reported once, under the first path that reaches it. */
  report(offset: number, path: KeyPath, message: string): void {
    const identity = `${offset} ${message}`;
    if (this.#mistakes.has(identity)) return;
    this.#mistakes.set(identity, {
      file: this.path,
      ...this.positionOf(offset),
      message: path.length > 0 ? `${formatPath(path)}: ${message}` : message,
    });
  }

  positionOf(offset: number): { line: number; column: number } {
    let [low, high] = [0, this.#lineStarts.length];
    while (high - low > 1) {
      const middle = (low + high) >> 1;
      if ((this.#lineStarts[middle] ?? 0) <= offset) low = middle;
      else high = middle;
    }
    return { line: low + 1, column: offset - (this.#lineStarts[low] ?? 0) + 1 };
  }

  lineAt(offset: number): string {
    const { line } = this.positionOf(offset);
    return this.text.slice(this.#lineStarts[line - 1], this.#lineStarts[line]).trimEnd();
  }
}

const NOT_UTF8 = 'the file is not UTF-8 text; save it as UTF-8';

function formatPath(path: KeyPath): string {
  const segments = path.map((key) => {
    if (typeof key === 'number') return `[${key}]`;
    return /^[\w-]{1,80}$/.test(String(key)) ? `.${String(key)}` : `.${quote(String(key))}`;
  });
  return segments.join('').replace(/^\./, '');
}
