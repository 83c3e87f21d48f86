import { randomBytes } from 'node:crypto';
import { expect, it } from 'vitest';
import { Bulk, jsonPieces, jsonResponse } from '../../server/gateway/replies.js';
import { parseJsonInput } from '../../server/http/problems.js';

it('sends large text and bytes in small pieces, and as JSON would', async () => {
  const [text, bytes] = [Buffer.from('\ufeff"é漢😀\u2028\0'.repeat(100_000)).subarray(0, -3), randomBytes(100_001)];
  const reply = {
    success: true,
    none: undefined,
    text: new Bulk(text),
    bytes: new Bulk(bytes, 'base64'),
    empty: new Bulk(Buffer.alloc(0)),
  };
  let [json, longest] = ['', 0];
  for await (const piece of jsonPieces(reply)) [json, longest] = [json + piece, Math.max(longest, piece.length)];
  expect(JSON.parse(json)).toEqual({ success: true, text: `${text}`, bytes: bytes.toString('base64'), empty: '' });
  expect([longest < 100_000, json.includes('\u2028')]).toEqual([true, false]);
  expect(await (await jsonResponse(reply, 'text/plain', 'data: ', '\n')).text()).toBe(`data: ${json}\n`);
});

it('refuses a request with very many values, and not a text with very many commas', () => {
  expect(() => parseJsonInput(JSON.stringify(Array(60_000).fill(0)))).toThrow('at most 50000 values');
  expect(parseJsonInput(JSON.stringify(['",{['.repeat(60_000)]))).toHaveLength(1);
});
