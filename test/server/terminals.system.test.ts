import { createHash, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { afterAll, beforeAll, expect, it } from 'vitest';
import { WebSocket } from 'ws';
import { must } from '../support/http.js';
import { commandLines, HELLO, openStore, sh } from '../support/system.js';

const { gilt } = await openStore();
let [overlay, api] = [];
beforeAll(async () => {
  await gilt.images.create(HELLO);
  overlay = await gilt.overlays.start('hello', { network: 'none', serve: true });
  api = (await overlay.info()).api_url;
});
afterAll(() => overlay?.remove());

const ask = async (method, path, body) =>
  (await fetch(`${api}/pty${path}`, { method, body: body && JSON.stringify(body) })).json();
const shown = (events) => events.flatMap(({ data }) => (data ? atob(data) : [])).join('');

it('runs a command on a terminal, and streams its output from the start', async () => {
  const command = 'echo $PWD $GIVEN $$; read a; read b; stty size; echo "$a $b"; exit 3';
  const { pid, ...size } = await ask('POST', '', { command, cols: 120, rows: 40, cwd: '/srv', envs: { GIVEN: 'yes' } });
  expect([size, await ask('GET', `/${pid}`)]).toEqual([
    { cols: 120, rows: 40 },
    { pid, ...size },
  ]);
  await ask('POST', `/${pid}/resize`, { cols: 50, rows: 10 });
  // cua's own client sends base64, and cua-sandbox plain text.
  for (const data of [btoa('one\n'), 'two\n'])
    expect(await ask('POST', `/${pid}/stdin`, { data })).toEqual({ ok: true });
  const events = (await (await fetch(`${api}/pty/${pid}/stream`)).text())
    .trim()
    .split('\n\n')
    .map((line) => JSON.parse(line.slice(6)));
  expect(shown(events)).toMatch(new RegExp(`/srv yes ${pid}\r\n.*10 50\r\none two\r\n$`, 's'));
  expect([events.at(-1), (await fetch(`${api}/pty/${pid}`)).status]).toEqual([{ type: 'exit', code: 3 }, 404]);
  expect((await ask('POST', '', { cwd: '/nowhere' })).detail).toContain('/nowhere');
});

it('serves a shell over a WebSocket, and kills all that it started', async () => {
  const [{ pid }, { origin, pathname }] = [await ask('POST', '', {}), new URL(api)];
  const [socket, events] = [new WebSocket(`${origin}/pty/${pid}/ws?api_key=${pathname.slice(1)}`), []];
  socket.on('message', (text) => events.push(JSON.parse(text)));
  await once(socket, 'open');
  socket.send(JSON.stringify({ type: 'stdin', data: btoa('sleep 7400 & echo $((6 * 7))\n') }));
  await expect.poll(() => shown(events)).toContain('42\r\n');
  expect([await ask('DELETE', `/${pid}`), await ask('DELETE', `/${pid}`)]).toEqual([
    { killed: true },
    { killed: false },
  ]);
  await expect.poll(() => events.at(-1)).toEqual({ type: 'exit', code: -1 });
  expect(await commandLines(overlay)).not.toContain('sleep 7400');
});

it('takes a file in one request that is larger than any other may be', async () => {
  const bytes = randomBytes(30_000_000);
  await must(api, 'write_bytes', { content_b64: bytes.toString('base64'), path: 'large' });
  expect(await sh(overlay, 'md5sum <large')).toContain(createHash('md5').update(bytes).digest('hex'));
});
