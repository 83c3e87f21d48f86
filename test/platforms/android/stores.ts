import { once } from 'node:events';
import { createReadStream, existsSync, mkdirSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { afterAll, inject } from 'vitest';
import { lock } from '../../../host/locks.js';
import { openLoneStore } from '../../support/system.js';
import { makeGuestRoot } from './guest-root.js';
import { IMAGE, PLAY_IMAGE, publish } from './mirror.js';

/** The stand-in needs no KVM, and a host that has it would give the same results. */
export const EMULATED = { emulate: true };
export const ACCEPTING = { ...EMULATED, acceptLicence: async () => true };
export const PHONE = 'from: { android: 14 }\ndisplay: { size: 360x640 }\n';

/** A mirror of the SDK on loopback for one test file, and a way to stores that use it and have an empty home folder. */
export async function androidWorld(name) {
  const folder = join(inject('root'), name);
  const [mirror, home] = ['mirror', 'home'].map((part) => join(folder, part));
  mkdirSync(home, { recursive: true });
  const guestRoot = await sharedGuestRoot();
  publish(mirror, 'emulator', '36.1.9');
  for (const path of [IMAGE, PLAY_IMAGE]) publish(mirror, path, '14', guestRoot);
  const requests = [];
  const server = createServer((request, response) => {
    requests.push(request.url);
    createReadStream(join(mirror, request.url))
      .on('error', () => response.writeHead(404).end())
      .pipe(response);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  afterAll(() => void server.close());
  const url = `http://127.0.0.1:${server.address().port}`;
  const env = { GILT_ANDROID_MIRROR: url, HOME: home, ANDROID_HOME: '', ANDROID_SDK_ROOT: '' };
  const open = (store, more = {}) => openLoneStore(`${name} ${store}`, { env: { ...env, ...more } });
  return { mirror, url, guestRoot, home, requests, open };
}

/** The first test file that asks for it makes it. */
async function sharedGuestRoot() {
  const root = join(inject('root'), 'android-guest');
  using _lock = await lock(`${root}.lock`, { what: "Android's stand-in", timeoutMs: 900_000 });
  if (!existsSync(root)) await makeGuestRoot(root);
  return root;
}
