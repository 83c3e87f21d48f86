import { chmodSync, existsSync } from 'node:fs';
import { join } from 'node:path';
import { PassThrough, Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import fc from 'fast-check';
import { expect, it } from 'vitest';
import { checkHost } from '../../../platforms/macos/host.js';
import { findRestoreImage } from '../../../platforms/macos/restore-images.js';
import { copyUntil } from '../../../platforms/macos/ssh.js';
import { scratch } from '../../support/files.js';
import { emptyStore } from '../../support/registry.js';

const NO_LUME = process.platform === 'darwin' ? /needs lume|Apple silicon/ : 'only on a Mac with Apple silicon';

it('refuses to build on a host without Lume, before it downloads anything', async () => {
  const { images, context } = emptyStore({ PATH: scratch() });
  await expect(images.create('macos-lume', { version: 'sonoma' })).rejects.toThrow(NO_LUME);
  expect(existsSync(join(context.host.paths.cache, 'downloads'))).toBe(false);
});

it.each([
  ['echo 0.5.3', 'Lume 0.5.3'],
  ['echo 0.10.0', 'Lume 0.10.0'],
  ['echo 0.2.85', 'gilt needs Lume 0.5.3 or later, and this is 0.2.85'],
  ['exit 1', 'lume --version failed'],
])('checks a Lume that does "%s"', async (script, verdict) => {
  const folder = scratch({ lume: `#!/bin/sh\n${script}`, ssh: '' });
  for (const name of ['lume', 'ssh']) chmodSync(join(folder, name), 0o755);
  const { host } = emptyStore({ PATH: folder }).context;
  expect(await checkHost(host, false).catch(({ message }) => message)).toBe(verdict);
});

it.each([
  ['Sonoma', '14.6.1'],
  ['15', '15.6.1'],
  ['26.6', '26.6.2'],
])('finds the restore image of %s', async (ipsw, version) => {
  expect((await findRestoreImage({ ipsw }, {})).ipsw).toContain(`/UniversalMac_${version}_`);
});

it.each(['1', '14.5'])('takes no other release for %s', async (ipsw) => {
  await expect(findRestoreImage({ ipsw }, {})).rejects.toMatchObject({ code: 'not-found' });
});

it("finds the end of a command's output wherever the chunks are cut", () => {
  const marker = Buffer.from('\xffend', 'latin1');
  const nearMisses = fc.array(fc.constantFrom('\xff', '\xffe', '\xffen', 'x', '\0')).map((parts) => parts.join(''));
  return fc.assert(
    fc.asyncProperty(nearMisses, fc.integer({ min: 1, max: 9 }), async (output, size) => {
      const chunks = `${output}\xffend137late`.match(new RegExp(`.{1,${size}}`, 'gs'));
      const target = new PassThrough();
      const code = await copyUntil(marker, Readable.from(chunks.map((text) => Buffer.from(text, 'latin1'))), target);
      expect([code, (await buffer(target.end())).toString('latin1')]).toEqual([137, output]);
    }),
  );
});
