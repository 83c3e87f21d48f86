interface Overlay {
  id: string;
  image?: string;
  status: string;
  expires_at?: string;
  vnc_url?: string;
  commit_to?: string;
}

type Images = Record<string, { platform: string; size: number; description: string }>;
type Pools = { image: string; size: number; ready: number }[];

const REFRESH_MS = 2000;
/** A person's desktop should outlast a lunch break, but not be forgotten for ever. */
const TTL_SECONDS = 8 * 3600;

const byId = (id: string): HTMLElement => document.getElementById(id) as HTMLElement;
const field = (item: Element, name: string): HTMLElement => item.querySelector(`[data-field=${name}]`) as HTMLElement;
let overlays: Overlay[] = [];

async function call<T>(method: string, path: string, body?: object): Promise<T> {
  const reply = await fetch(`v1/${path}`, { method, body: body && JSON.stringify(body) });
  const result = await reply.json();
  if (!reply.ok) throw new Error([result.detail, result.hint].filter(Boolean).join('. '));
  return result;
}

/** Items are kept from one refresh to the next, so that focus, pictures and busy buttons stay. */
function render(list: HTMLElement, template: string, items: [string, Record<string, string>][]): void {
  const old = new Map([...(list.children as HTMLCollectionOf<HTMLElement>)].map((item) => [item.dataset.key, item]));
  for (const [key, item] of old) if (!items.some(([wanted]) => wanted === key)) item.remove();
  for (const [index, [key, values]] of items.entries()) {
    const blank = (byId(template) as HTMLTemplateElement).content.firstElementChild;
    const item = old.get(key) ?? (blank?.cloneNode(true) as HTMLElement);
    item.dataset.key = key;
    for (const [name, value] of Object.entries(values)) field(item, name).textContent = value;
    if (values.status) field(item, 'status').dataset.status = values.status;
    if (list.children[index] !== item) list.insertBefore(item, list.children[index] ?? null);
  }
}

async function refresh(): Promise<void> {
  const [images, pools, listed] = await Promise.all([
    call<Images>('GET', 'images'),
    call<Pools>('GET', 'pools'),
    call<Overlay[]>('GET', 'overlays'),
  ]);
  overlays = listed;
  render(
    byId('overlays'),
    'overlay',
    overlays.map(({ id, image, status, expires_at }) => {
      const time = expires_at && new Date(expires_at).toLocaleString([], { dateStyle: 'short', timeStyle: 'short' });
      return [id, { id, status, details: [image, time && `expires ${time}`].filter(Boolean).join(' · ') }];
    }),
  );
  render(
    byId('images'),
    'image',
    Object.entries(images).map(([name, { platform, size, description }]) => {
      const pool = pools.find(({ image }) => image === name);
      const standbys = pool ? `${pool.ready} of ${pool.size}` : '';
      return [
        name,
        { name, platform, size: `${Math.round(size / 2 ** 20).toLocaleString()} MiB`, standbys, description },
      ];
    }),
  );
}

/** A browser makes only a few requests at once, so one slow machine must not pile them up. */
async function updateThumbnail(card: HTMLElement): Promise<void> {
  const { top, bottom } = card.getBoundingClientRect();
  if (card.dataset.picture || bottom < 0 || top > innerHeight) return;
  card.dataset.picture = 'loading';
  const picture = card.querySelector('img') as HTMLImageElement;
  const address = `v1/overlays/${card.dataset.key}/screenshot?format=jpeg&width=480`;
  const reply = await fetch(address, { signal: AbortSignal.timeout(5000) }).catch(() => undefined);
  const blob = reply?.ok ? await reply.blob().catch(() => undefined) : undefined;
  const isHeadless = reply?.status === 422;
  if (blob) {
    URL.revokeObjectURL(picture.src);
    picture.src = URL.createObjectURL(blob);
  }
  picture.hidden = !blob;
  field(card, 'picture').textContent = blob ? '' : isHeadless ? 'No screen' : 'No picture';
  card.dataset.picture = isHeadless ? 'none' : '';
}

const ACTIONS: Record<string, (key: string) => Promise<unknown>> = {
  start: (image) => call('POST', 'overlays', { image, ttl_seconds: TTL_SECONDS }),
  reset: async (id) => mayDiscard(id) && call('POST', `overlays/${id}/reset`),
  remove: async (id) => mayDiscard(id) && call('DELETE', `overlays/${id}`),
  async open(id) {
    // A tab that is opened after the reply would count as a pop-up.
    const tab = window.open();
    try {
      const { vnc_url } = await call<Overlay>('POST', `overlays/${id}/open`);
      if (!vnc_url) throw new Error(`${id} has no screen`);
      if (tab) tab.opener = null;
      (tab ?? window).location.href = vnc_url;
    } catch (error) {
      tab?.close();
      throw error;
    }
  },
};

function mayDiscard(id: string): boolean {
  const name = overlays.find((overlay) => overlay.id === id)?.commit_to;
  return !name || confirm(`${id} may hold changes to ${name} that are not committed. Discard them?`);
}

async function update(): Promise<void> {
  byId('offline').textContent = await refresh().then(
    () => '',
    (error) => (error instanceof TypeError ? 'The server does not answer. Still trying…' : error.message),
  );
  for (const card of byId('overlays').children) void updateThumbnail(card as HTMLElement);
}

document.addEventListener('click', async ({ target }) => {
  const button = (target as Element).closest<HTMLButtonElement>('[data-action]');
  if (!button) return;
  button.disabled = true;
  byId('problem').textContent = '';
  const key = button.closest<HTMLElement>('[data-key]')?.dataset.key ?? '';
  await ACTIONS[button.dataset.action ?? '']?.(key).catch((error) => {
    byId('problem').textContent = error.message;
  });
  await update();
  button.disabled = false;
});

for (;;) {
  if (!document.hidden) await update();
  await new Promise((resume) => setTimeout(resume, REFRESH_MS));
}
