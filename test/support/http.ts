import { once } from 'node:events';
import { createServer, request } from 'node:http';
import { text } from 'node:stream/consumers';
import { expect, onTestFinished } from 'vitest';

/** One command through a gateway's /cmd. */
export async function send(apiUrl, command, params = {}) {
  const reply = await fetch(`${apiUrl}/cmd`, { method: 'POST', body: JSON.stringify({ command, params }) });
  return JSON.parse((await reply.text()).replace(/^data: /, ''));
}

/** The same, for a command that must succeed. */
export async function must(apiUrl, command, params = {}) {
  const { success, ...result } = await send(apiUrl, command, params);
  expect(success, JSON.stringify(result)).toBe(true);
  return result;
}

/** Unlike `fetch`, this sends any headers. */
export async function rawRequest(url, { body, ...options } = {}) {
  const [response] = await once(request(url, { agent: false, ...options }).end(body), 'response');
  return { status: response.statusCode, headers: response.headers, text: await text(response) };
}

/** Holds a port until the test ends or `release` is called. */
export async function holdPort(port = 0) {
  const server = createServer().listen(port, '127.0.0.1');
  await once(server, 'listening');
  onTestFinished(() => void server.close());
  return { port: server.address().port, release: () => once(server.close(), 'close') };
}

export async function freePort() {
  const { port, release } = await holdPort();
  await release();
  return port;
}

/** Starts a command that runs on, and resolves with the JSON that it prints first. The test's end stops it. */
export async function runOn({ cli }, args, options = {}) {
  const child = cli([...args, '--format', 'json'], options);
  onTestFinished(async () => {
    child.kill();
    await child;
  });
  let messages = '';
  child.stderr.on('data', (chunk) => (messages += chunk));
  const failed = child.then(({ stderr }) => Promise.reject(new Error(`It ended: ${stderr}`)));
  const [first] = await Promise.race([once(child.stdout, 'data'), failed]);
  return {
    child: { kill: (signal) => child.kill(signal), ended: child },
    messages: () => messages,
    ...JSON.parse(first),
  };
}

export async function startControlApi(store, ...flags) {
  const server = await runOn(store, ['serve', '--port', '0', ...flags]);
  const call = async (method, path, body) => {
    const reply = await fetch(`${server.url}/v1/${path}`, { method, body: body && JSON.stringify(body) });
    return { status: reply.status, headers: reply.headers, body: await reply.json() };
  };
  return { ...server, call };
}
