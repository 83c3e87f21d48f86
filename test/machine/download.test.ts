import { execFileSync } from 'node:child_process';
import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { expect, it } from 'vitest';
import { tarStream } from '../../host/tar.js';
import { unpack } from '../../machine/files/download.js';
import { scratch } from '../support/files.js';

const body = Buffer.from('x');

it.each([
  ['a path that climbs out', () => [{ header: { name: 'a/../../outside/x' }, body }]],
  ['an absolute path', (outside) => [{ header: { name: `${outside}/x` }, body }]],
  [
    'a file behind a link',
    (linkname) => [{ header: { name: 'a', type: 'symlink', linkname } }, { header: { name: 'a/x' }, body }],
  ],
  [
    'a link behind a link',
    (linkname) => [
      { header: { name: 'a', type: 'symlink', linkname } },
      { header: { name: 'a/x', type: 'symlink', linkname } },
    ],
  ],
])("writes nothing outside its folder for a guest's archive with %s", async (_what, items) => {
  const root = scratch({ 'outside/kept': '' });
  await expect(unpack(tarStream(items(join(root, 'outside'))), join(root, 'copy'))).rejects.toThrow();
  expect(readdirSync(join(root, 'outside'))).toEqual(['kept']);
});

it('drops the setuid bit and devices', async () => {
  const copy = join(scratch(), 'copy');
  await unpack(
    tarStream([
      { header: { name: '.', type: 'directory' } },
      { header: { name: 'x', mode: 0o4700 }, body },
      { header: { name: 'disk', type: 'block-device' } },
    ]),
    copy,
  );
  expect([readdirSync(copy), statSync(join(copy, 'x')).mode & 0o7777]).toEqual([['x'], 0o700]);
});

it('keeps names that are not UTF-8 apart, and a private folder private', async () => {
  const cwd = scratch();
  const script = `mkdir -m 700 in; touch "in/caf$(printf '\\351')" "in/caf$(printf '\\350')"; tar -c --format=gnu in`;
  await unpack(Readable.from([execFileSync('sh', ['-ec', script], { cwd })]), join(cwd, 'copy'));
  expect(readdirSync(join(cwd, 'copy/in'), 'latin1')).toEqual(['cafè', 'café']);
  expect(statSync(join(cwd, 'copy/in')).mode & 0o777).toBe(0o700);
});
