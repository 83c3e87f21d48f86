import { text } from 'node:stream/consumers';
import { StringDecoder } from 'node:string_decoder';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { MiB } from '../../host/units.js';
import type { Result } from './command.js';

/** As JSON a slice grows up to sixfold, and must stay below the size at which V8 frees a string only late. */
const SLICE_BYTES = 16 * 1024;

/** A field of a reply that may be large. It stays bytes until it is sent. */
export class Bulk {
  readonly bytes: Buffer;
  readonly encoding: 'utf8' | 'base64';

  constructor(bytes: Buffer, encoding: Bulk['encoding'] = 'utf8') {
    this.bytes = bytes;
    this.encoding = encoding;
  }
}

/** One line of JSON, in pieces between which other clients are served. */
export async function* jsonPieces(reply: Result): AsyncIterable<string> {
  let pending = '{';
  const fields = Object.entries(reply).filter(([, value]) => value !== undefined);
  for (const [index, [name, value]] of fields.entries()) {
    pending += `${index > 0 ? ',' : ''}${JSON.stringify(name)}:`;
    if (!(value instanceof Bulk)) {
      pending += oneLineJson(value);
      continue;
    }
    const decoder = new StringDecoder(value.encoding);
    pending += '"';
    for (let start = 0; start < value.bytes.length; start += SLICE_BYTES) {
      if (start > 0) {
        yield pending;
        pending = await nextTurn('');
      }
      pending += oneLineJson(decoder.write(value.bytes.subarray(start, start + SLICE_BYTES))).slice(1, -1);
    }
    pending += oneLineJson(decoder.end()).slice(1);
  }
  yield `${pending}}`;
}

/** `reply` as JSON, between `before` and `after`. Only a large one is streamed, since clients like to know the length. */
export async function jsonResponse(
  reply: Result,
  type = 'application/json',
  before = '',
  after = '',
): Promise<Response> {
  const headers = { 'Content-Type': type };
  const pieces = (async function* (): AsyncGenerator<string> {
    yield before;
    yield* jsonPieces(reply);
    yield after;
  })();
  if (!Object.values(reply).some((value) => value instanceof Bulk && value.bytes.length > MiB))
    return new Response(await text(pieces), { headers });
  const body = new ReadableStream({
    async pull(controller) {
      const { done, value } = await pieces.next();
      if (done) controller.close();
      else controller.enqueue(Buffer.from(value));
    },
  });
  return new Response(body, { headers });
}

/** Python's `splitlines` also breaks at these three, which JSON leaves as they are. */
function oneLineJson(value: unknown): string {
  const escaped = (character: string): string => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;
  return JSON.stringify(value).replace(/[\u0085\u2028\u2029]/g, escaped);
}
