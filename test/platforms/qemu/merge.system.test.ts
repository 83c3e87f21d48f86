import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { MiB } from '../../../host/units.js';
import { mergeLayers } from '../../../platforms/qemu/merge.js';
import { hashFile, hexOf } from '../../../registry/digest.js';
import { scratch } from '../../support/files.js';
import { run } from '../../support/programs.js';
import { emptyStore } from '../../support/registry.js';
import { recorder } from '../../support/system.js';

// File systems that no guest of these tests has, as e2fsprogs writes them. commit.system.test.ts has a real kernel's.

const TABLES = {
  none: ['', 0],
  dos: ['label: dos\nstart=2048', MiB],
  logical: ['label: dos\nstart=2048, size=2048\nstart=4096, type=5\nstart=6144, size=2048\nstart=10240', 5 * MiB],
  gpt: ['label: gpt\nstart=2048, size=2048\nstart=4096', 2 * MiB],
};

/** Makes a disk with `format`, changes it with `change`, and merges that into a layer. Both scripts get the partition as $1. */
async function merge(table, format, change) {
  const [layout, offset] = TABLES[table];
  const folder = scratch({ layout, gone: 'was-deleted '.repeat(9000), kept: 'is-kept '.repeat(9000) });
  const inFolder = (script, ...args) =>
    run(folder, `PATH=$PATH:/sbin; ${script}`, `raw?offset=${offset}`, `${offset}`, ...args);
  await inFolder(
    `truncate -s 64M raw; [ ! -s layout ] || sfdisk -q raw <layout; ${format}; qemu-img convert -O qcow2 raw base`,
  );
  const { digest } = await hashFile(join(folder, 'base'));
  const lower = { digest, path: join(folder, hexOf(digest)) };
  await inFolder(`mv base $3; ${change}; qemu-img convert -O qcow2 -B $3 -F qcow2 raw task`, hexOf(digest));
  const seen = recorder();
  const layer = await mergeLayers([lower.path, join(folder, 'task')], [lower], 64 * MiB, {
    host: emptyStore().context.host,
    folder,
    ...seen,
  });
  await inFolder('qemu-img convert -O raw "$3" raw', layer.path);
  return { inFolder, notices: seen.notices, layer: readFileSync(layer.path), flat: readFileSync(join(folder, 'raw')) };
}

const debugfs = (...lines) =>
  `printf '%s\\n' ${lines.map((line) => `'${line}'`).join(' ')} | debugfs -w "$1" >/dev/null`;

it.each([
  ['none', '-t ext4 -b 4096'],
  ['dos', '-t ext3 -b 1024'],
  ['logical', '-t ext4 -b 1024 -g 256 -O meta_bg,^resize_inode,^flex_bg'],
  ['gpt', '-t ext4 -O ^metadata_csum,^64bit,uninit_bg'],
  ['dos', '-t ext2'],
])('leaves nothing deleted on a disk with the table %s and mke2fs %s', async (table, flags) => {
  const format = `mke2fs -q ${flags} -E offset=$2 raw 50M; ${debugfs('write gone old')}`;
  const names = ['was-deleted-first', 'stays', 'was-deleted-last'];
  const made = debugfs(
    'mkdir folder',
    'cd folder',
    'write gone was-deleted-first',
    'write kept stays',
    'write gone was-deleted-last',
    'symlink link was-deleted',
  );
  const { inFolder, notices, flat } = await merge(
    table,
    format,
    `${made}; ${debugfs('rm old', `rm folder/${names[0]}`, `rm folder/${names[2]}`, 'rm folder/link')}`,
  );
  expect([flat.indexOf('was-deleted'), notices]).toEqual([-1, []]);
  await inFolder('e2fsck -fn "$1"; debugfs -R "cat folder/stays" "$1" | cmp - kept');
});

it.each(['', '-c -v 2', '-c -v 3'])(
  'replays a journal first (%s), but for what was revoked or not committed',
  async (checksums) => {
    const format = `mke2fs -q -t ext4 -b 4096 ${checksums ? '' : '-O ^metadata_csum'} -E offset=$2 raw 50M; ${debugfs('write kept file')}`;
    const change = `
    block() { debugfs -R "bmap file $2" "$1" 2>/dev/null; }
    yes replayed | head -c 4096 >new
    debugfs -w "$1" >/dev/null <<END
journal_open ${checksums}
journal_write -b $(block "$1" 0) new
journal_write -b $(block "$1" 1) gone
journal_write -r $(block "$1" 1)
journal_write -b $(block "$1" 2) -c gone
journal_close
END
    dumpe2fs -h "$1" | grep -q needs_recovery`;
    const { inFolder, layer } = await merge('dos', format, change);
    expect(layer.indexOf('was-deleted')).toBe(-1);
    await inFolder(
      '! dumpe2fs -h "$1" | grep needs_recovery; e2fsck -fn "$1"; debugfs -R "cat file" "$1" >got; cat new >wanted; tail -c +4097 kept >>wanted; cmp got wanted',
    );
  },
);

it('clears swap, and leaves another file system as it is and says so', async () => {
  const write = 'dd if=gone of=raw bs=1M seek=9 conv=notrunc status=none';
  const swap = await merge('none', 'mkswap -q raw', write);
  expect([swap.layer.indexOf('was-deleted'), swap.flat.indexOf('SWAPSPACE2'), swap.notices]).toEqual([-1, 4086, []]);
  const other = await merge('dos', 'true', write);
  expect([other.flat.indexOf('was-deleted'), other.notices]).toEqual([
    9 * MiB,
    [expect.stringContaining('partition 1 is not')],
  ]);
});
