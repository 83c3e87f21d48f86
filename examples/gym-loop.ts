// A Gym-style loop over gilt's HTTP API. Run `gilt serve`, then: npx tsx gym-loop.ts API_ADDRESS [IMAGE]
import { setTimeout as sleep } from 'node:timers/promises';

type Action = [command: string, params: object];

async function request(method: string, url: string, body?: object): Promise<string> {
  for (let attempt = 0; attempt < 60; attempt++) {
    const reply = await fetch(url, { method, body: body && JSON.stringify(body) });
    const text = await reply.text();
    if (reply.ok) return text;
    if (reply.status !== 503) throw new Error(JSON.parse(text).detail);
    await sleep(Number(reply.headers.get('Retry-After')) * 1000);
  }
  throw new Error('The host stayed short of memory');
}

const [server = '', image = 'linux-docker'] = process.argv.slice(2).map((text) => text.replace(/\/$/, ''));
// If this program crashes, the overlay goes five minutes after its last renewal.
const overlay = JSON.parse(await request('POST', `${server}/v1/overlays`, { image, ttl_seconds: 300 }));
const control = `${server}/v1/overlays/${overlay.id}`;

async function command<Result>(...[name, params]: Action): Promise<Result> {
  const reply = await request('POST', `${overlay.api_url}/cmd`, { command: name, params });
  const result = JSON.parse(reply.replace(/^data: /, ''));
  if (!result.success) throw new Error(result.error);
  return result;
}

async function observe(): Promise<{ screenshot: Buffer; reward: number }> {
  await request('POST', `${control}/renew`);
  const { image_data } = await command<{ image_data: string }>('screenshot', {});
  const { exists } = await command<{ exists: boolean }>('file_exists', { path: '~/done.txt' });
  return { screenshot: Buffer.from(image_data, 'base64'), reward: Number(exists) };
}

/** Your model goes here. This one ignores the picture: it opens a terminal and makes the file. */
async function policy(_screenshot: Buffer, turn: number): Promise<Action> {
  if (turn === 0) return ['launch', { app: 'xfce4-terminal' }];
  const { windows } = await command<{ windows: number[] }>('get_application_windows', { app: 'user@' });
  return windows.length > 0 ? ['type_text', { text: 'touch done.txt\n' }] : ['move_cursor', { x: 500, y: 400 }];
}

try {
  for (const episode of [1, 2]) {
    await request('POST', `${control}/reset`);
    const first = await observe();
    let { screenshot, reward } = first;
    for (let turn = 0; turn < 100 && !reward; turn++) {
      await command(...(await policy(screenshot, turn)));
      await sleep(500);
      ({ screenshot, reward } = await observe());
    }
    console.log(`episode ${episode}: reward ${first.reward} -> ${reward}, last screenshot ${screenshot.length} bytes`);
  }
} finally {
  await request('DELETE', control);
}
