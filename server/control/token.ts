import { mkdir } from 'node:fs/promises';
import { join } from 'node:path';
import { damaged, readDocument, writeDocument } from '../../host/documents.js';
import { randomToken } from '../../host/files.js';
import type { Host } from '../../host/host.js';
import { lock } from '../../host/locks.js';
import { givenToken, TOKEN } from '../http/guard.js';

/** GILT_TOKEN, or else the store's own, which stays the same so that clients outlive a restart. */
export async function controlToken({ env, paths }: Host): Promise<string> {
  const given = givenToken(env);
  if (given) return given;
  const file = join(paths.state, 'token.json');
  using _lock = await lock(paths.lock('token'), { what: 'another server to make its token', timeoutMs: 60_000 });
  const kept = await readDocument<{ version: 1; token: string }>(file, 1);
  if (kept && !TOKEN.test(kept.token ?? '')) throw damaged(file, 'it holds no token');
  const document = kept ?? { version: 1, token: randomToken() };
  await mkdir(paths.state, { recursive: true });
  if (!kept) await writeDocument(file, document, { isSecret: true });
  return document.token;
}
