import { randomBytes } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { expect, it, onTestFinished } from 'vitest';
import { Downloads } from '../../builders/downloads.js';
import { openHost } from '../../host/host.js';
import { digestOf } from '../../registry/digest.js';
import { storeEnv } from '../../scripts/scratch-stores.js';
import { scratch } from '../support/files.js';
import { serve } from '../support/servers.js';

const CONTENT = randomBytes(300_000);
const DIGEST = digestOf(CONTENT);

function open(env = {}) {
  const downloads = new Downloads(openHost({ ...storeEnv(scratch()), ...env }));
  onTestFinished(() => downloads[Symbol.asyncDispose]());
  return downloads;
}

/** Sends at most 100,000 bytes of `content` and then drops the connection. */
function sendInPieces({ headers }, response, content = CONTENT, etag = '"1"') {
  const start = headers['if-range'] === etag ? Number(/\d+/.exec(headers.range)) : 0;
  const range = start > 0 && { 'content-range': `bytes ${start}-${content.length - 1}/${content.length}` };
  response.writeHead(start > 0 ? 206 : 200, { etag, 'content-length': content.length - start, ...range });
  response.write(content.subarray(start, start + 100_000), () => setTimeout(() => response.destroy(), 100));
}

it('follows a redirect, resumes after each dropped connection, and then has the file in its cache', async () => {
  const { url, requests } = await serve((request, response) =>
    request.url === '/old' ? response.writeHead(302, { location: '/new' }).end() : sendInPieces(request, response),
  );
  const downloads = open();
  const { digest, path } = await downloads.fetch(`${url}/old`, undefined, {});
  expect([digest, readFileSync(path).equals(CONTENT)]).toEqual([DIGEST, true]);
  expect(requests.filter((request) => request.url === '/new').map(({ headers }) => headers.range)).toEqual([
    undefined,
    'bytes=100000-',
    'bytes=200000-',
  ]);
  requests.length = 0;
  await downloads.fetch(`${url}/old`, DIGEST, {});
  expect(requests).toEqual([]);
});

it('starts again when the file changes between two parts', async () => {
  const { url, requests } = await serve((request, response) =>
    requests.length === 1
      ? sendInPieces(request, response, randomBytes(300_000), '"0"')
      : sendInPieces(request, response),
  );
  expect((await open().fetch(url, undefined, {})).digest).toBe(DIGEST);
});

it('goes on after an interruption, in another process too', async () => {
  const stop = new AbortController();
  const { url, requests } = await serve((request, response) => {
    if (requests.length === 2) stop.abort();
    else sendInPieces(request, response);
  });
  const env = storeEnv(scratch());
  await expect(open(env).fetch(url, DIGEST, { signal: stop.signal })).rejects.toThrow('aborted');
  await open(env).fetch(url, DIGEST, {});
  expect(requests[2].headers.range).toBe('bytes=100000-');
});

it('refuses other content and names both hashes, and replaces a damaged copy', async () => {
  const { url } = await serve((_request, response) => response.end(CONTENT));
  const env = storeEnv(scratch());
  const wrong = digestOf('other');
  await expect(open(env).fetch(url, wrong, {})).rejects.toThrow(
    `has the SHA-256 ${DIGEST.slice(7)}, not ${wrong.slice(7)}`,
  );
  writeFileSync((await open(env).fetch(url, DIGEST, {})).path, 'damaged');
  expect(readFileSync((await open(env).fetch(url, DIGEST, {})).path).equals(CONTENT)).toBe(true);
});

it('tries again after a 503 but not after a 404, and shows no password', async () => {
  const { url, requests } = await serve((_request, response) =>
    response.writeHead(requests.length === 1 ? 503 : 404).end(),
  );
  await expect(open().fetch(`${url.replace('//', '//me:p%40ss@')}/x`, undefined, {})).rejects.toThrow(
    `Could not download ${url}/x: the server answered with status 404`,
  );
  expect(requests.map(({ headers }) => headers.authorization)).toEqual(Array(2).fill(`Basic ${btoa('me:p@ss')}`));
});

it('goes through the proxy unless no_proxy names the host', async () => {
  const proxy = await serve((_request, response) => response.end('by proxy'));
  const { url } = await serve((_request, response) => response.end('direct'));
  const read = async (env) => readFileSync((await open(env).fetch(`${url}/x`, undefined, {})).path, 'utf8');
  expect(await read({ HTTP_PROXY: proxy.url })).toBe('by proxy');
  expect(proxy.requests[0].url).toBe(`${url}/x`);
  expect(await read({ http_proxy: proxy.url, no_proxy: 'localhost,127.0.0.1' })).toBe('direct');
});

it('reports the progress of a slow download', async () => {
  const { url } = await serve((_request, response) => {
    response.writeHead(200, { 'content-length': 2048 }).write(Buffer.alloc(1024));
    setTimeout(() => response.end(Buffer.alloc(1024)), 1500);
  });
  const lines = [];
  await open().fetch(url, undefined, { onProgress: ({ line }) => lines.push(line) });
  expect(lines.at(-1)).toMatch(/^2K of 2K, .*\/s, 0 s left$/);
});
