import { afterAll, beforeAll, beforeEach, expect, it } from 'vitest';
import { must } from '../support/http.js';
import { openStore, sh } from '../support/system.js';
import { CONNECT_TO_X, untilWindow } from '../support/x11.js';

/** Opens 100 windows and then one named "staying". Once /tmp/closing is there, it closes the 100 and deletes that. */
const CROWD = `${CONNECT_TO_X}
  exit if fork;
  close STDOUT; close STDERR;
  for $window ($id .. $id + 100) {
    syswrite X, pack("C C v V V v6 V V", 1, 0, 8, $window, $root, 0, 0, 50, 50, 0, 1, 0, 0)
      . pack("C C v V V V C x3 V a8", 18, 0, 8, $window, 39, 31, 8, 7, $window < $id + 100 ? "leaving" : "staying")
      . pack("C x v V", 8, 2, $window);
  }
  select undef, undef, undef, 0.05 until -e "/tmp/closing";
  for $window (reverse $id .. $id + 99) {
    syswrite X, pack "C x v V", 4, 2, $window;
    select undef, undef, undef, 0.05;
  }
  unlink "/tmp/closing";
  sleep;`;

let [overlay, api] = [];

beforeAll(async () => {
  const { gilt } = await openStore();
  await gilt.images.create('linux-docker');
  overlay = await gilt.overlays.start('linux-docker', { serve: true });
  api = (await overlay.info()).api_url;
});
beforeEach(async () => {
  await overlay.reset();
  await sh(overlay, `perl -e '${CROWD}'; ${untilWindow('staying')}; touch /tmp/closing`);
});
afterAll(() => overlay?.remove());

async function whileClosing(check) {
  do await check();
  while ((await must(api, 'file_exists', { path: '/tmp/closing' })).exists);
}

it('lists a window while others close', () =>
  whileClosing(async () => {
    expect(await must(api, 'get_application_windows', { app: 'staying' })).toEqual({ windows: [expect.any(Number)] });
  }));

it("finds a window for OSWorld's routes while others close", () =>
  whileClosing(async () => {
    const body = JSON.stringify({ window_name: 'staying' });
    const reply = await fetch(`${api}/setup/activate_window`, { method: 'POST', body });
    expect(await reply.text()).toContain('successfully');
  }));

it('goes on waiting for a program whose first window closes just before it is raised', async () => {
  const wmctrl = `#!/bin/sh
    if [ "$2" = -a ] && mkdir /tmp/missed; then set -- -i -a 0x7ffffff; fi
    exec /usr/bin/wmctrl "$@"`;
  await sh(overlay, 'cd /usr/local/bin; cat >wmctrl; echo true >staying; chmod +x wmctrl staying', {
    user: 'root',
    stdin: Buffer.from(wmctrl),
  });
  const reply = await fetch(`${api}/setup/open_file`, { method: 'POST', body: JSON.stringify({ path: 'staying' }) });
  expect([await reply.text(), await sh(overlay, 'ls -d /tmp/missed')]).toEqual([
    expect.stringContaining('successfully'),
    '/tmp/missed',
  ]);
});
