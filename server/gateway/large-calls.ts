import { type FileHandle, open, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Readable } from 'node:stream';
import { GiltError } from '../../host/errors.js';
import { randomId } from '../../host/files.js';
import { formatSize, GiB, MiB } from '../../host/units.js';
import { parseJsonInput } from '../http/problems.js';

export const MAX_REQUEST_BYTES: number = 10 * MiB;
const MAX_FILE_BYTES = GiB;
/** Past this, a file's content is not kept in memory. */
const SMALL_BYTES = MiB;
const CONTENT = /[{,]\s*"(content_b64|content)"\s*:\s*"/;
/** The text of a JSON string as far as it is whole. The first half of an escaped pair is not. */
const WHOLE = /^(?:[^"\\]+|\\[^u]|\\ud[89ab]..\\u....|\\u(?!d[89ab])....)*/is;

const MAX_SPOOLED_BYTES = 2 * GiB;
let spooledBytes = 0;

/** A file's content that has come as one long string, in a file that has no name. */
export class Spooled implements AsyncDisposable {
  readonly #file: FileHandle;
  #size = 0;

  constructor(file: FileHandle) {
    this.#file = file;
  }

  async add(bytes: Buffer): Promise<void> {
    this.#size += bytes.length;
    spooledBytes += bytes.length;
    if (spooledBytes > MAX_SPOOLED_BYTES)
      throw new GiltError('busy', 'Too many large files are being uploaded at once');
    if (this.#size > MAX_FILE_BYTES) throw tooLarge(MAX_FILE_BYTES, 'A file in one request');
    await this.#file.appendFile(bytes);
  }

  read(): Readable {
    return this.#file.createReadStream({ start: 0, autoClose: false });
  }

  toJSON(): string {
    return `${this.#size} bytes`;
  }

  [Symbol.asyncDispose](): Promise<void> {
    spooledBytes -= this.#size;
    return this.#file.close();
  }
}

export interface CallBody extends AsyncDisposable {
  /** Without the content that was spooled. */
  text: string;
  spooled?: { name: string; content: Spooled };
}

/** Reads a request of the protocol. cua-sandbox sends a file of any size as one. */
export async function readCall({ body, headers }: Request): Promise<CallBody> {
  if (Number(headers.get('content-length')) > 2 * MAX_FILE_BYTES)
    throw tooLarge(MAX_FILE_BYTES, 'A file in one request');
  let [text, pending, isInContent, digits] = ['', '', false, ''];
  let spooled: CallBody['spooled'];
  const dispose = async (): Promise<void> => spooled?.content[Symbol.asyncDispose]();
  try {
    for await (const chunk of body?.pipeThrough(new TextDecoderStream()) ?? []) {
      const wasSmall = text.length <= SMALL_BYTES;
      if (isInContent) pending += chunk;
      else text += chunk;
      const found = !spooled && wasSmall && text.length > SMALL_BYTES && CONTENT.exec(text);
      if (found) {
        const start = found.index + found[0].length;
        [text, pending, isInContent] = [text.slice(0, start), text.slice(start), true];
        spooled = { name: found[1] as string, content: new Spooled(await namelessFile()) };
      }
      if (spooled && isInContent) {
        const whole = WHOLE.exec(pending)?.[0] ?? '';
        const piece = parseJsonInput(`"${whole}"`) as string;
        pending = pending.slice(whole.length);
        isInContent = !pending.startsWith('"');
        if (!isInContent) text += pending;
        else if (pending.length > 12) throw new GiltError('usage', 'Invalid JSON: the content has half of a character');
        digits += spooled.name === 'content' ? '' : piece.replace(/\s/g, '');
        const usable = digits.length - (isInContent ? digits.length % 4 : 0);
        await spooled.content.add(
          spooled.name === 'content' ? Buffer.from(piece) : fromBase64(digits.slice(0, usable)),
        );
        digits = digits.slice(usable);
      }
      if (text.length > MAX_REQUEST_BYTES) throw tooLarge(MAX_REQUEST_BYTES, "A request's body");
    }
    return { text, spooled, [Symbol.asyncDispose]: dispose };
  } catch (error) {
    await dispose();
    throw error;
  }
}

export function fromBase64(text: string): Buffer {
  // Node would skip over what is not base64, and write the rest.
  if (/[^\w+/=\s-]/.test(text)) throw new GiltError('usage', 'content_b64 is not base64');
  return Buffer.from(text, 'base64');
}

async function namelessFile(): Promise<FileHandle> {
  const path = join(tmpdir(), `gilt-upload-${randomId()}`);
  return open(path, 'ax+', 0o600).finally(() => rm(path, { force: true }));
}

function tooLarge(limit: number, what: string): GiltError {
  return new GiltError('too-large', `${what} may be at most ${formatSize(limit)}`);
}
