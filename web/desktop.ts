import RFB from './novnc/core/rfb.js';

const RECONNECT_MS = 300;
const MAX_RECONNECT_MS = 3000;

const byId = <T extends HTMLElement>(id: string): T => document.getElementById(id) as T;
const [screen, state, problem] = [byId('screen'), byId('state'), byId('problem')];
const [watch, text] = [byId<HTMLInputElement>('watch'), byId<HTMLTextAreaElement>('text')];
const clipboard = byId<HTMLDialogElement>('clipboard');
let viewer: RFB | undefined;

/** A reset ends the connection, and the same address then leads to the new machine. */
function connect(delay: number): void {
  const next = new RFB(screen, new URL('screen', location.href).href.replace(/^http/, 'ws'));
  let wait = Math.min(delay * 1.5, MAX_RECONNECT_MS);
  Object.assign(next, { background: 'transparent', scaleViewport: true, viewOnly: watch.checked });
  next.addEventListener('connect', () => {
    [viewer, wait] = [next, RECONNECT_MS];
    show('Connected', 'running');
    next.focus({ preventScroll: true });
  });
  next.addEventListener('disconnect', () => {
    viewer = undefined;
    void explain();
    setTimeout(() => connect(wait), wait);
  });
}

function show(message: string, status: string): void {
  state.textContent = message;
  state.dataset.status = status;
}

async function explain(): Promise<void> {
  if (state.dataset.status === 'running') show('Reconnecting…', 'waiting');
  const reply = await fetch('status').catch(() => undefined);
  // Its port may be another overlay's by now, which refuses this page's token.
  const isOurs = reply && reply.status !== 401;
  const { id, detail } = isOurs
    ? await reply.json()
    : { id: '', detail: 'The overlay is gone, or its service is not running' };
  if (id) document.title = byId('name').textContent = id;
  else if (!viewer) show(`${detail}. Still trying…`, 'failed');
}

/** The gateway's clipboard carries any text on every platform, which VNC's own does not. */
async function send(command: string, params = {}): Promise<{ success?: boolean; content?: string }> {
  const result = await fetch('cmd', { method: 'POST', body: JSON.stringify({ command, params }) })
    .then(async (reply) => JSON.parse((await reply.text()).replace(/^data: /, '')))
    .catch(() => ({ error: 'The gateway does not answer' }));
  problem.textContent = result.error ?? result.detail ?? '';
  return result;
}

async function submit(command: string): Promise<void> {
  if ((await send(command, { text: text.value })).success) clipboard.close();
}

watch.onchange = () => Object.assign(viewer ?? {}, { viewOnly: watch.checked });
byId('keys').onclick = () => viewer?.sendCtrlAltDel();
byId('full').onclick = () => screen.requestFullscreen().then(() => viewer?.focus());
byId('set').onclick = () => submit('set_clipboard');
byId('type').onclick = () => submit('type_text');
byId('open-clipboard').onclick = async () => {
  text.value = (await send('copy_to_clipboard')).content ?? '';
  clipboard.showModal();
  text.select();
};
clipboard.onclose = () => viewer?.focus();

void explain();
connect(RECONNECT_MS);
