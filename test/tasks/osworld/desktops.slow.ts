import { randomBytes } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';
import { request } from 'node:http';
import { join } from 'node:path';
import { PNG } from 'pngjs';
import { afterAll, beforeAll, beforeEach, expect, it } from 'vitest';
import { MiB } from '../../../host/units.js';
import { scratch } from '../../support/files.js';
import { must, send } from '../../support/http.js';
import { serve } from '../../support/servers.js';
import { openStore, recorder, sh } from '../../support/system.js';

// GILT_TEST_PLATFORM=linux-qemu runs this in the VM. Emulated, that is too slow for every run, and for the spreadsheet's tree.
const platform = process.env.GILT_TEST_PLATFORM ?? 'linux-docker';
const store = await openStore({ name: 'osworld' });
const SLOW = { timeout: 300_000, interval: 500 };
let [overlay, api] = [];

const post = (path, body) =>
  fetch(`${api}${path}`, {
    method: 'POST',
    body: body instanceof FormData || body instanceof URLSearchParams ? body : JSON.stringify(body),
  });
const json = async (path, body) => (await (body ? post(path, body) : fetch(`${api}${path}`))).json();
// wmctrl dies if a window closes while it lists them.
const windows = () => sh(overlay, 'until list=$(wmctrl -l); do sleep 0.5; done; echo "$list"');
const pyautogui = (code) =>
  json('/execute', { command: ['python', '-c', `import pyautogui; pyautogui.FAILSAFE = False; ${code}`] });
const steps = (...pairs) => ({ id: 'made-up', config: pairs.map(([type, parameters]) => ({ type, parameters })) });

beforeAll(async () => {
  await store.gilt.images.create('osworld', { platform });
  overlay = await store.gilt.overlays.start('osworld', { serve: true });
  api = (await overlay.info()).api_url;
});
beforeEach(() => overlay.reset());
afterAll(() => overlay?.remove());

it("has what OSWorld's tasks assume, and answers the routes for the screen and for commands", async () => {
  expect(Object.keys((await overlay.info()).ports)).toEqual(['8080', '9222']);
  const facts =
    'id -un; ls -d Desktop Documents Downloads | xargs; which socat google-chrome gimp vlc thunderbird | wc -l; echo password | su -c "echo right" user 2>/dev/null';
  expect(await sh(overlay, facts)).toBe('user\nDesktop Documents Downloads\n5\nright');
  expect(PNG.sync.read(Buffer.from(await (await fetch(`${api}/screenshot`)).arrayBuffer()))).toMatchObject({
    width: 1920,
    height: 1080,
  });
  expect([await json('/screen_size', {}), await (await fetch(`${api}/platform`)).text()]).toEqual([
    { width: 1920, height: 1080 },
    'Linux',
  ]);

  expect(await json('/execute', { command: `printf '%s|' "a b" ~/c $HOME` })).toEqual({
    status: 'success',
    output: 'a b|/home/user/c|$HOME|',
    error: '',
    returncode: 0,
  });
  expect(await json('/setup/execute', { command: 'echo $USER >&2; exit 3', shell: true })).toMatchObject({
    status: 'success',
    error: 'user\n',
    returncode: 3,
  });
  const missing = await post('/execute', { command: ['nothing'] });
  expect([missing.status, await missing.json()]).toMatchObject([
    500,
    { status: 'error', message: expect.stringContaining('nothing') },
  ]);
  expect((await post('/execute', {})).status).toBe(400);
  expect(
    await json('/run_bash_script', { script: '[[ a ]] && pwd; echo e >&2; exit 2', working_dir: '~/Desktop' }),
  ).toEqual({ status: 'error', output: '/home/user/Desktop\ne\n', error: '', returncode: 2 });
  expect(await json('/run_bash_script', { script: 'sleep 99', timeout: 1 })).toMatchObject({
    returncode: -1,
    error: expect.stringContaining('timed out'),
  });
  expect(await pyautogui('pyautogui.moveTo(300, 200); print(1)')).toMatchObject({ returncode: 0, output: '1\n' });
  expect(await must(api, 'get_cursor_position')).toEqual({ position: { x: 300, y: 200 } });
});

it('takes a file past the usual limit, with its path after it, and gives it back', async () => {
  const [content, form] = [randomBytes(12 * MiB), new FormData()];
  form.set('file_data', new Blob([content]), 'a.bin');
  expect((await post('/setup/upload', form)).status).toBe(400);
  form.set('file_path', '$HOME/new é/a.bin');
  expect(await (await post('/setup/upload', form)).text()).toBe(`File Uploaded: ${content.length} bytes`);
  const file = (file_path) => post('/file', new URLSearchParams({ file_path }));
  expect(Buffer.from(await (await file('~/new é/a.bin')).arrayBuffer()).equals(content)).toBe(true);
  expect([(await file('nothing')).status, await sh(overlay, 'ls -A /var/tmp | grep gilt-upload || true')]).toEqual([
    404,
    '',
  ]);

  const partials = () => sh(overlay, 'ls -A /var/tmp | grep -c gilt-upload || true');
  const cut = request(`${api}/setup/upload`, {
    method: 'POST',
    headers: { 'content-type': 'multipart/form-data; boundary=b' },
  });
  cut
    .on('error', () => {})
    .write(`--b\r\nContent-Disposition: form-data; name="file_data"; filename="a"\r\n\r\n${'x'.repeat(MiB)}`);
  await expect.poll(partials).toBe('1');
  cut.destroy();
  await expect.poll(partials).toBe('0');
  const { kept } = await overlay.reset({ keep: true });
  await store.gilt.overlays.remove(kept.overlay);
  expect(readdirSync(kept.path)).toEqual(['actions.jsonl', 'guest.log', 'run.json', 'screenshot.png']);
  expect(readFileSync(join(kept.path, 'actions.jsonl'), 'utf8')).toContain(
    `{"file_path":"$HOME/new é/a.bin","size":${content.length}}`,
  );
});

it("has VLC's settings file, and its web interface at the host's port", async () => {
  await overlay.setup(steps(['launch', { command: 'vlc', shell: true }]));
  const url = `http://127.0.0.1:${(await overlay.info()).ports[8080]}/requests/status.xml`;
  const status = async () => (await fetch(url, { headers: { authorization: `Basic ${btoa(':password')}` } })).text();
  await expect.poll(status, SLOW).toContain('<state>stopped');
  expect(await sh(overlay, 'grep qt-max-volume= .config/vlc/vlcrc')).toBe('#qt-max-volume=125');
});

it("launches, reads and closes a terminal, and shows it in both protocols' trees", async () => {
  expect(await json('/terminal')).toEqual({ output: null, status: 'success' });
  const command = 'DBUS_SESSION_BUS_ADDRESS=unix:path=/run/user/1000/bus gnome-terminal';
  expect((await post('/setup/launch', { command, shell: true })).status).toBe(200);
  const terminal = async () => (await json('/terminal')).output;
  await expect.poll(terminal, SLOW).toContain('$');
  await pyautogui("pyautogui.typewrite('echo $((6*7))\\n', 0.05)");
  await expect.poll(terminal, SLOW).toContain('\n42\n');
  expect((await json('/accessibility')).AT).toMatch(
    /<application name="gnome-terminal-server".*<frame [^>]*st:active="true".*<terminal [^>]*cp:screencoord="\(\d+, \d+\)"[^>]*>[^<]*42/s,
  );
  expect((await must(api, 'find_element', { role: 'terminal' })).element).toMatchObject({
    value: expect.stringContaining('42'),
    size: { width: expect.any(Number) },
  });
  expect(JSON.stringify((await must(api, 'get_accessibility_tree')).tree)).toContain('"title":"org.gnome.Terminal"');
  expect((await send(api, 'find_element', { title: 'nothing' })).error).toContain('not found');
  await post('/setup/close_window', { window_name: 'gnome-terminal', by_class: true });
  await expect.poll(windows, SLOW).not.toContain('user@');
  expect((await post('/setup/open_file', { path: 'nothing.odt' })).status).toBe(404);
});

it('sets a spreadsheet task up, downloads its file once, and shows its cells', async () => {
  const sheet = `<office:document xmlns:office="urn:oasis:names:tc:opendocument:xmlns:office:1.0" xmlns:table="urn:oasis:names:tc:opendocument:xmlns:table:1.0" xmlns:text="urn:oasis:names:tc:opendocument:xmlns:text:1.0" office:mimetype="application/vnd.oasis.opendocument.spreadsheet"><office:body><office:spreadsheet><table:table><table:table-row><table:table-cell><text:p>Quarterly</text:p></table:table-cell></table:table-row></table:table></office:spreadsheet></office:body></office:document>`;
  const { url, requests } = await serve((_, response) => response.end(`<?xml version="1.0"?>\n${sheet}`));
  const download = [
    'download',
    { files: [{ url: `${url}/${randomBytes(4).toString('hex')}`, path: '/home/user/Desktop/Q1 figures.fods' }] },
  ];
  const task = steps(
    download,
    ['upload_file', { files: [{ local_path: 'notes.txt', path: 'notes.txt' }] }],
    ['execute', { command: 'echo {CLIENT_PASSWORD} {SCREEN_WIDTH_HALF} {OTHER} >>notes.txt; false', shell: true }],
    ['command', { command: ['sh', '-c', 'echo >>tries; wc -l <tries'], until: { stdout: '3' }, stdout: 'tries.txt' }],
    ['open', { path: '/home/user/Desktop/Q1 figures.fods' }],
    ['sleep', { seconds: 0.1 }],
    ['activate_window', { window_name: 'Q1 figures.fods - LibreOffice Calc', strict: true }],
    ['close_window', { window_name: 'nothing' }],
  );
  const folder = scratch({
    'task.json': JSON.stringify(task),
    'notes.txt': 'local ',
    'bad.json': JSON.stringify(steps(download, ['login', {}])),
  });
  const refused = await store.cli(['overlay', 'setup', overlay.id, join(folder, 'bad.json')]);
  expect([refused.exitCode, refused.stderr, requests]).toEqual([2, expect.stringContaining('step 2 (login)'), []]);

  const { exitCode, stderr } = await store.cli(['overlay', 'setup', overlay.id, join(folder, 'task.json')]);
  expect(exitCode, stderr).toBe(0);
  expect(stderr.match(/Warning.*/g)).toEqual([
    expect.stringContaining('exited with code 1'),
    expect.stringContaining('no window "nothing"'),
  ]);
  expect([await sh(overlay, 'cat notes.txt'), readFileSync(/Its output is in (.*)/.exec(stderr)[1], 'utf8')]).toEqual([
    'local password 960 {OTHER}',
    '3\n',
  ]);
  await expect
    .poll(async () => /<table-cell name="A1"[^>]*>([^<]*)/.exec((await json('/accessibility')).AT)?.[1], SLOW)
    .toBe('Quarterly');

  await overlay.reset();
  await overlay.setup(steps(download), recorder());
  expect([await sh(overlay, 'ls Desktop'), requests.length]).toEqual(['Q1 figures.fods', 1]);
  await expect(overlay.setup(steps(['open', { path: 'gone.ods' }]))).rejects.toThrow(
    'Step 1 (open) failed: Application/file not found',
  );
});

it("opens and closes Chrome's tabs, whose port the host reaches", async () => {
  const page = (name) => `http://localhost:8080/?${name}&x=%20#y`;
  const site = `
import http.server, time
class Slow(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        time.sleep(2 * self.path.startswith('/picture'))
        self.wfile.write(b'HTTP/1.0 200 OK\\r\\nContent-Type: text/html\\r\\n\\r\\n<body onload="document.title=1+1"><img src=picture>')
http.server.ThreadingHTTPServer(('', 8080), Slow).serve_forever()`;
  const [seen, dead] = [recorder(), 'http://localhost:8081/'];
  await overlay.setup(
    steps(
      ['launch', { command: ['python', '-c', site] }],
      ['launch', { command: ['google-chrome', '--remote-debugging-port=1337'] }],
      ['launch', { command: ['socat', 'tcp-listen:9222,fork', 'tcp:localhost:1337'] }],
      ['chrome_open_tabs', { urls_to_open: [dead, ...['a', 'b', 'c'].map(page)] }],
      ['chrome_close_tabs', { urls_to_close: [dead, page('b'), page('d')] }],
    ),
    seen,
  );
  expect(seen.notices).toEqual([
    `Warning: ${dead} did not load: net::ERR_CONNECTION_REFUSED.`,
    `Warning: there is no tab at ${page('d')}.`,
  ]);
  const { ports } = await overlay.info();
  const tabs = async () =>
    (await (await fetch(`http://127.0.0.1:${ports[9222]}/json/list`)).json()).filter(({ type }) => type === 'page');
  expect((await tabs()).find(({ url }) => url === page('c')).title).toBe('2');
  await expect.poll(async () => (await tabs()).map(({ url }) => url).sort(), SLOW).toEqual(['a', 'c'].map(page));
  expect(await (await post('/setup/activate_window', { window_name: 'Google Chrome' })).text()).toContain(
    'successfully',
  );
  expect((await json('/accessibility')).AT).toMatch(
    /<application name="Google Chrome".*<entry name="Address and search bar"[^>]*>localhost:8080/s,
  );
  await sh(overlay, 'pkill -x chrome');
  await expect.poll(windows, SLOW).not.toContain('Chromium');
  await expect.poll(() => sh(overlay, 'ls .config/google-chrome/Default'), SLOW).toContain('Preferences');
});

it("has a dock, desktop icons, Ubuntu's shortcuts and what the tasks on its settings need", async () => {
  // The dock takes the left edge, and the top bar the top.
  expect(await sh(overlay, 'wmctrl -d')).toMatch(/WA: [5-9]\d,[23]\d /);
  await overlay.setup(
    steps(['execute', { command: ['python', '-c', "import pyautogui; pyautogui.hotkey('ctrl', 'alt', 't')"] }]),
  );
  expect(await windows()).toContain('user@');
  const facts = `
    which gedit eog totem vim ffmpeg file-roller | wc -l
    pulseaudio --start; pactl list sinks | grep '^[[:space:]]Volume:' | awk '{ print $5 }'
    timedatectl status | sed -n 4p | xargs; sudo timedatectl set-timezone UTC; timedatectl status | sed -n 4p | xargs
    xdg-mime query default text/plain
    mkdir -p small/small-1.dist-info; cd small; echo 'print(7)' >small.py; cd small-1.dist-info; : >RECORD
    printf 'Metadata-Version: 2.1\\nName: small\\nVersion: 1\\n' >METADATA; echo 'Wheel-Version: 1.0' >WHEEL
    cd ..; zip -qr ../small-1-py3-none-any.whl .; cd /; pip install -q --no-index ~/small-1*.whl; python -m small
    gimp-console --batch-interpreter plug-in-script-fu-eval --quit >/dev/null 2>&1; ls ~/.config/GIMP`;
  expect((await sh(overlay, facts)).split('\n')).toEqual([
    '6',
    '50%',
    'Time zone: Asia/Hong_Kong (HKT, +0800)',
    'Time zone: UTC (UTC, +0000)',
    'org.gnome.gedit.desktop',
    '7',
    '2.10',
  ]);
});

it('answers the routes for folders, scripts, the wallpaper, windows and the resolution', async () => {
  await sh(overlay, 'cd Desktop; mkdir -p "a é/b" shut; touch "a é/b/c"; ln -s .. "a é/b/up"; chmod 0 shut');
  expect(await json('/desktop_path', {})).toEqual({ desktop_path: '/home/user/Desktop' });
  const { directory_tree } = await json('/list_directory', { path: '/home/user/Desktop' });
  const folder = (name, ...children) => ({ type: 'directory', name, children });
  expect(directory_tree.children).toHaveLength(2);
  expect(directory_tree.children).toContainEqual(folder('a é', folder('b', { type: 'file', name: 'c' })));
  expect(directory_tree.children).toContainEqual({ error: expect.stringContaining('Permission denied') });
  expect((await post('/list_directory', { path: '/etc/passwd' })).status).toBe(404);

  const code = `import sys\nprint("é", repr(sys.stdin.read()))\nsys.exit("no")\n#${'x'.repeat(200_000)}`;
  expect(await json('/run_python_script', { code })).toMatchObject({
    status: 'error',
    output: "é ''\n",
    error: 'no\n',
    returncode: 1,
  });
  expect(await json('/run_python_script', { code: 'while 1: pass', timeout: 1 })).toMatchObject({ returncode: -1 });

  await sh(
    overlay,
    'echo picture >"a b.png"; gsettings set org.gnome.desktop.background picture-uri file://$HOME/a%20b.png',
  );
  expect(await (await post('/wallpaper')).text()).toBe('picture\n');

  const sizeOf = (app_class_name) => post('/window_size', new URLSearchParams({ app_class_name }));
  expect((await sizeOf('vlc')).status).toBe(404);
  await overlay.setup(steps(['launch', { command: 'vlc' }]));
  await sh(overlay, 'wmctrl -r "VLC media player" -b add,fullscreen');
  await expect.poll(async () => (await sizeOf('VLC')).json(), SLOW).toEqual({ width: 1920, height: 1080 });

  for (const size of [
    { width: 1280, height: 720 },
    { width: 1000, height: 700 },
  ]) {
    expect(await json('/set_screen_resolution', size)).toMatchObject({ status: 'success' });
    await expect.poll(() => json('/screen_size', {}), SLOW).toEqual(size);
  }
  expect((await post('/set_screen_resolution', { width: 0, height: 1 })).status).toBe(400);
});

it("replaces Chrome's history, which Chrome then keeps", async () => {
  const visit = (title) => ({ url: `http://localhost/${title}`, title, visit_time_from_now_in_seconds: 3600 });
  const update = (...titles) => ['update_browse_history', { history: titles.map(visit) }];
  await overlay.setup(steps(update('old'), update("it's é", 'b'), ['launch', { command: ['google-chrome'] }]));
  await sh(overlay, 'pkill -x chrome; while pgrep -x chrome; do sleep 0.2; done');
  const hoursAgo = 'round((unixepoch() + 11644473600 - visit_time / 1e6) / 3600)';
  const query = `SELECT title, ${hoursAgo} FROM visits JOIN urls ON urls.id = visits.url ORDER BY visits.id`;
  expect(await sh(overlay, `sqlite3 .config/google-chrome/Default/History "${query}"`)).toBe("it's é|1.0\nb|1.0");
});

it('returns from a setup only when a program that is slow to start shows its window', async () => {
  const slow = 'timeout 15 sh -c "while :; do :; done"; exec gedit';
  await overlay.setup(steps(['launch', { command: slow, shell: true }]));
  expect(await windows()).toContain('gedit');
});
