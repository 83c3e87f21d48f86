import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client';
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio';
import { Client as EarlierClient } from '@modelcontextprotocol/sdk/client/index.js';
import { StreamableHTTPClientTransport as EarlierTransport } from '@modelcontextprotocol/sdk/client/streamableHttp.js';
import { build } from 'esbuild';
import { execa } from 'execa';
import { PNG } from 'pngjs';
import { beforeAll, expect, it, onTestFinished } from 'vitest';
import { packageFile } from '../../host/package-files.js';
import { serve } from '../support/servers.js';
import { CLI, openStore } from '../support/system.js';

const store = await openStore();
const { images, overlays } = store.gilt;
beforeAll(() => images.create('linux-docker'));

/** The panel's launcher for a terminal. No script waits for its window: the steps must. */
const [x, y, TEXT] = [122, 15, 'touch done.txt\n'];
const widthOf = (base64) => PNG.sync.read(Buffer.from(base64, 'base64')).width;

/** Runs an example against a model that gives these replies, and returns the requests that the model got. */
async function runExample(name, replies) {
  const asked = [];
  const { url } = await serve(async (request, response) => {
    asked.push(await json(request));
    response.writeHead(200, { 'content-type': 'application/json' }).end(JSON.stringify(replies[asked.length - 1]));
  });
  // Inside the package, where it finds gilt and the SDKs by their names.
  const outfile = join(packageFile('out/examples'), `${name}.mjs`);
  await build({ entryPoints: [packageFile('examples', `${name}.ts`)], outfile, format: 'esm', target: 'node20' });
  const keys = { ANTHROPIC_API_KEY: 'none', OPENAI_API_KEY: 'none', OPENAI_AGENTS_DISABLE_TRACING: '1' };
  const env = { ...store.env, ...keys, ANTHROPIC_BASE_URL: url, OPENAI_BASE_URL: url };
  expect((await execa(process.execPath, [outfile, 'scripted'], { env, timeout: 600_000 })).stdout).toBe('Reward: 1');
  return asked;
}

it("completes a task with Anthropic's SDK", async () => {
  const call = (name, input) => ({ type: 'tool_use', id: name, toolset_name: 'computer', name, input });
  const turns = [
    [
      call('left_click', { coordinate: [x, y], text: null }),
      call('cursor_position', {}),
      call('key', { text: 'nothing' }),
    ],
    [call('type', { text: TEXT }), call('zoom', { region: [0, 0, 100, 150] })],
    [{ type: 'text', text: 'Done' }],
  ];
  const asked = await runExample(
    'anthropic-agent',
    turns.map((content) => ({ type: 'message', role: 'assistant', content })),
  );
  const [, , first, , second] = asked[2].messages.map(({ content }) => content);
  expect(first.slice(1)).toMatchObject([
    { content: `X=${x},Y=${y}` },
    { is_error: true, content: expect.stringContaining('Unknown key') },
  ]);
  expect(second.map(({ content }) => widthOf(content[0].source.data))).toEqual([1024, 512]);
});

it("completes a task with OpenAI's Agents SDK", async () => {
  const call = (id, fields) => ({
    type: 'computer_call',
    id,
    call_id: id,
    status: 'completed',
    pending_safety_checks: [],
    ...fields,
  });
  const turns = [
    call('a', { action: { type: 'screenshot' } }),
    call('b', {
      actions: [
        { type: 'click', x, y, button: 'left' },
        { type: 'type', text: TEXT.trim() },
        { type: 'keypress', keys: ['ENTER'] },
      ],
    }),
    {
      type: 'message',
      id: 'c',
      role: 'assistant',
      status: 'completed',
      content: [{ type: 'output_text', text: 'Done', annotations: [] }],
    },
  ];
  const asked = await runExample(
    'openai-agent',
    turns.map((item) => ({ id: item.id, status: 'completed', output: [item] })),
  );
  const pictures = asked[2].input.flatMap(({ output }) => output?.image_url?.split(',')[1] ?? []);
  expect([pictures.map(widthOf), new Set(pictures).size]).toEqual([[1024, 1024], 2]);
});

async function connect(client, transport) {
  await client.connect(transport);
  onTestFinished(() => client.close());
  const call = async (name, input = {}) => {
    const { content, isError } = await client.callTool({ name, arguments: input });
    return isError
      ? { error: content[0].text }
      : content[0].type === 'image'
        ? widthOf(content[0].data)
        : content[0].text;
  };
  return { client, call, names: (await client.listTools()).tools.map(({ name }) => name) };
}
const INFO = { name: 'test', version: '1' };
const onStdio = (...args) =>
  connect(
    new Client(INFO),
    new StdioClientTransport({
      command: process.execPath,
      args: [CLI, 'mcp', ...args],
      env: { ...process.env, ...store.env },
    }),
  );

it('completes a task with the MCP client on stdio, and removes what that started', async () => {
  const { client, call } = await onStdio();
  expect(JSON.parse(await call('list_images'))).toContainEqual(expect.objectContaining({ name: 'linux-docker' }));
  const own = JSON.parse(await call('start', { image: 'linux-docker', network: 'none' }));
  await call('write_file', { ...own, path: 'given.txt', content: 'é' });
  expect(await call('left_click', { ...own, coordinate: [x, y] })).toBe(1024);
  await call('type', { ...own, text: 'cp given.txt done.txt\n' });
  expect(await call('read_file', { ...own, path: 'done.txt' })).toBe('é');

  const agent = await onStdio(own.overlay, '--width', '512');
  expect([await agent.call('cursor_position'), await agent.call('screenshot')]).toEqual([`X=${x / 2},Y=7`, 512]);
  expect(agent.names).not.toContain('run_command');

  await call('reset', own);
  expect(JSON.parse(await call('run_command', { ...own, argv: ['ls', 'done.txt'] }))).toMatchObject({ exit_code: 2 });
  await client.close();
  await expect.poll(async () => (await overlays.list()).map(({ id }) => id)).not.toContain(own.overlay);
});

it("serves MCP clients of both generations at an agent's address", async () => {
  await using overlay = await overlays.start('linux-docker', { network: 'none', serve: true });
  const url = new URL(`${(await overlay.info()).agent_url}/mcp`);
  const pinned = { versionNegotiation: { mode: { pin: '2026-07-28' } } };
  const newer = await connect(new Client(INFO, pinned), new StreamableHTTPClientTransport(url));
  const earlier = await connect(new EarlierClient(INFO), new EarlierTransport(url));
  expect([newer.names.length, earlier.names]).toEqual([17, newer.names]);
  expect((await earlier.client.listTools()).tools.find(({ name }) => name === 'scroll').inputSchema).toMatchObject({
    required: ['scroll_direction', 'scroll_amount'],
    properties: { coordinate: { type: 'array' } },
  });
  expect(await newer.call('left_click', { coordinate: [x, y], text: null })).toBe(1024);
  expect(await earlier.call('type', { text: TEXT })).toBe(1024);
  expect(await earlier.call('key', { keys: 'a', action: 'x' })).toMatchObject({ error: expect.any(String) });
  expect(await overlay.readFile('done.txt', 'utf8')).toBe('');
});
