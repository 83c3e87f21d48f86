import { join } from 'node:path';
import { execa } from 'execa';
import sharp from 'sharp';
import { afterAll, beforeAll, beforeEach, expect, it } from 'vitest';
import { packageFile } from '../../host/package-files.js';
import { scratch } from '../support/files.js';
import { jsonOf, openStore, sh } from '../support/system.js';
import { click, recordEvents, untilWindow } from '../support/x11.js';

const store = await openStore();
let [overlay] = [];
beforeAll(async () => {
  await store.gilt.images.create('linux-docker');
  overlay = await store.gilt.overlays.start('linux-docker', { network: 'none', serve: true });
});
beforeEach(() => overlay.reset());
afterAll(() => overlay?.remove());

const key = (text) => ({ action: 'key', text });
const PATIENT = { timeoutMs: 120_000 };

it("performs each model's actions where it saw them, and none of a batch that has a bad one", async () => {
  const gives = await recordEvents(overlay);
  const clicks = [
    { action: 'left_click', coordinate: [100, 50] },
    { type: 'click', x: 511, y: 383, button: 'wheel' },
    { action: 'cursor_position' },
    { action: 'zoom', region: [0, 0, 100, 25] },
  ];
  const step = await gives(
    () => overlay.step(clicks, { width: 512, format: 'jpeg' }),
    ...click(1, '201,101'),
    ...click(2, '1023,767'),
  );
  expect(step).toMatchObject({
    width: 512,
    height: 384,
    results: [null, null, { x: 511, y: 383 }, { width: 512, height: 128 }],
  });
  expect(await sharp(step.results[3].image).metadata()).toMatchObject({ format: 'jpeg', width: 512, height: 128 });

  const lite = {
    actions: [
      { action: 'key_down', keys: ['ctrl'] },
      { action: 'click', coordinate: [500, 250] },
      { action: 'key_up', keys: ['ctrl'] },
    ],
  };
  await gives(
    () => overlay.step(lite, { coordinates: 'thousandths' }),
    'key 37 with 0',
    'down 1 at 512,192 with 4',
    'up 1 at 512,192',
  );
  await gives(() =>
    expect(overlay.step([key('a'), key('ctrl+hyperspace')])).rejects.toThrow('Action 2 (key): Unknown key: hyperspace'),
  );
  await expect(overlay.step([], { with: 512 })).rejects.toThrow('"with"');

  // An abort lets go of what the step holds.
  const stop = new AbortController();
  const hold = () =>
    overlay.step({ action: 'hold_key', text: 'shift', duration: 200 }, { signal: stop.signal }).catch(String);
  const { holding } = await gives(() => ({ holding: hold() }), 'key 50 with 0');
  stop.abort('enough');
  expect(await holding).toBe('enough');
  await gives(() => overlay.step(key('End')), 'key 115 with 0');
});

it('waits for a program that works in silence, gives up on a spinner, and not on a caret or a steady load', async () => {
  const program = String.raw`$| = 1; <STDIN>; 1 until (times)[0] > 2; print "worked\n"; <STDIN>;
    print "\r", substr("-/|", $turn++ % 3, 1) and select undef, undef, undef, 0.08 until -e "stop"; 1 while 1`;
  await overlay.spawn(['xfce4-terminal', '--title', 'slow', '-x', 'perl', '-e', program]);
  await sh(overlay, untilWindow('slow'));
  await overlay.step([], PATIENT);
  const worked = await overlay.step(key('Return'), PATIENT);
  await sh(overlay, 'sleep 3');
  expect([worked.settled, worked.changed]).toEqual([true, true]);
  const later = await overlay.step([], PATIENT);
  expect([later.changed, later.image.equals(worked.image)]).toEqual([false, true]);

  expect((await overlay.step(key('Return'), { timeoutMs: 3000 })).settled).toBe(false);
  await overlay.writeFile('stop', '');
  await overlay.spawn(['mousepad']);
  await sh(overlay, untilWindow('Mousepad'));
  await expect
    .poll(async () => (await overlay.step({ action: 'type', text: 'a' }, { timeoutMs: 4000 })).settled)
    .toBe(true);
});

it('still waits for a program after steps with no pause, or work between two steps, have kept it busy for long', async () => {
  const program = `while ($seconds = <STDIN>) {
    $end = (times)[0] + $seconds; do { 1 for 1 .. 1e5 } until (times)[0] > $end; open DONE, '>done' . ++$count }`;
  await overlay.spawn(['xfce4-terminal', '--title', 'slow', '-x', 'perl', '-e', program]);
  await sh(overlay, untilWindow('slow'));
  await overlay.step([], PATIENT);
  let count = 0;
  const work = async () => {
    await overlay.step({ action: 'type', text: '2\n' }, PATIENT);
    expect(await sh(overlay, 'ls done* | wc -l')).toBe(`${++count}`);
  };
  while (count < 7) await work();

  await overlay.step({ action: 'type', text: '11\n' }, { timeoutMs: 100 });
  await sh(overlay, `until [ -e done${++count} ]; do sleep 0.2; done`);
  await work();
});

it('takes steps from the command line and over HTTP, and gives an agent nothing else', async () => {
  const [{ api_url, agent_url }, file] = [await overlay.info(), join(scratch(), 'screen.jpg')];
  const fromCli = () =>
    jsonOf(store, [
      'overlay',
      'step',
      overlay.id,
      '{"type": "move", "x": 9, "y": 300}',
      '--output',
      file,
      '--width',
      '640',
    ]);
  expect(await fromCli()).toEqual({
    path: file,
    width: 640,
    height: 480,
    settled: true,
    changed: true,
    results: [null],
    elapsed_ms: expect.any(Number),
  });
  expect([(await fromCli()).changed, (await sharp(file).metadata()).format]).toEqual([false, 'jpeg']);
  expect(await store.cli(['overlay', 'step', overlay.id, '{'])).toMatchObject({
    exitCode: 2,
    stderr: expect.stringContaining('not valid JSON'),
  });

  const post = (url, body) => fetch(url, { method: 'POST', body: JSON.stringify(body) });
  const step = await (
    await post(`${agent_url}/step`, { actions: [{ action: 'cursor_position' }], width: 640, format: null })
  ).json();
  expect(step).toMatchObject({ width: 640, height: 480, results: [{ x: 9, y: 300 }] });
  expect((await sharp(Buffer.from(step.image, 'base64')).metadata()).format).toBe('png');
  expect((await post(`${api_url}/step`, { action: [] })).status).toBe(400);
  for (const path of ['/cmd', '/pty', '/execute', '/', '/step/../cmd', '/mcp/%2e%2e/cmd'])
    expect([path, (await post(agent_url + path, { command: 'version' })).status]).toEqual([path, 403]);
});

it('lets a program that has taken a step exit by itself, and leaves no helper in the guest', async () => {
  const script = `const { Gilt } = await import(${JSON.stringify(packageFile('dist/index.js'))});
    await (await (await Gilt.open()).overlays.get('${overlay.id}')).step({ action: 'key', text: 'a' })`;
  await execa(process.execPath, ['--input-type=module', '-e', script], { env: store.env, timeout: 120_000 });
  await expect.poll(() => sh(overlay, 'pgrep -f "^gilt-input" || true')).toBe('');
});
