import { randomBytes } from 'node:crypto';
import { buffer } from 'node:stream/consumers';
import { expect, it } from 'vitest';
import { readCall } from '../../server/gateway/large-calls.js';

/** The pieces have a length that cuts each kind of escape and character somewhere. */
function requestOf(json) {
  const bytes = Buffer.from(json);
  const pieces = Array.from({ length: Math.ceil(bytes.length / 9973) }, (_, index) =>
    bytes.subarray(index * 9973, (index + 1) * 9973),
  );
  return new Request('http://localhost', { method: 'POST', body: ReadableStream.from(pieces), duplex: 'half' });
}

const TEXT = 'a "b" \\ é 漢 🙂\n'.repeat(100_000);
const BYTES = randomBytes(2_000_000);
const asPython = (json) =>
  json.replace(/[^\0-\x7f]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`);

it.each([
  ['content', JSON.stringify(TEXT), Buffer.from(TEXT)],
  ['content', asPython(JSON.stringify(TEXT)), Buffer.from(TEXT)],
  ['content_b64', JSON.stringify(BYTES.toString('base64').replace(/.{76}/g, '$&\n')).replaceAll('/', '\\/'), BYTES],
])('keeps a long %s out of memory (%#)', async (name, value, wanted) => {
  await using body = await readCall(
    requestOf(`{"params": {"path": ",\\"content\\":\\"", "${name}": ${value}, "append": true}}`),
  );
  expect(JSON.parse(body.text).params).toEqual({ path: ',"content":"', [name]: '', append: true });
  expect((await buffer(body.spooled.content.read())).equals(wanted)).toBe(true);
});

it.each([
  [`{"content_b64": "${'A'.repeat(2e6)}!"}`, 'not base64'],
  [`{"text": "${'A'.repeat(11e6)}"}`, 'at most 10M'],
])('refuses a bad request (%#)', (json, message) => expect(readCall(requestOf(json))).rejects.toThrow(message));
