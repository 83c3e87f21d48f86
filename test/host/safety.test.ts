import { appendFileSync, cpSync, mkdirSync, readFileSync, renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it, onTestFinished } from 'vitest';
import { parseTarget } from '../../host/allow-list.js';
import { HeadAndTail, MAX_RECORD_BYTES, trimLogs } from '../../host/capped-logs.js';
import { roomInCgroups } from '../../host/memory.js';
import { Paths } from '../../host/paths.js';
import { identityOf } from '../../host/store-identity.js';
import { MiB } from '../../host/units.js';
import { isCopied } from '../../machine/driver.js';
import { scratch } from '../support/files.js';

it.each([
  [' DB.Example.COM.:05432 ', 'db.example.com:5432'],
  ['10.1.0.0/16:443', '10.1.0.0/16:443'],
  ['10.0.2.2:80', '127.0.0.1:80'],
  ['my_service', 'my_service'],
])('reads the target %j', (given, stored) => expect(parseTarget(given)).toBe(stored));

it.each([
  ['http://a.example/', 'not a URL'],
  ['[fd00::1]:80', 'IPv4 only'],
  ['fd00::/8', 'IPv4 only'],
  ['*.example.com', 'give an address'],
  ['10.0.0', 'give an address'],
  ['010.0.0.1', 'give an address'],
  ['a,b', 'give an address'],
  ['', 'give an address'],
  ['10.0.0.0/33', 'at most 32 bits'],
  ['a.example:0', 'from 1 to 65535'],
  ['127.0.0.53', 'only 127.0.0.1'],
])('refuses the target %j', (given, reason) => expect(() => parseTarget(given)).toThrow(reason));

const storeIdOf = (folder) => identityOf(folder).id;

it('keeps the id of a store that moved, and gives a copy and a successor their own', () => {
  const [first, moved, copy] = ['first', 'moved', 'copy'].map((name) => join(scratch(), name));
  mkdirSync(first);
  const id = storeIdOf(first);
  renameSync(first, moved);
  mkdirSync(first);
  const successor = storeIdOf(first);
  expect([storeIdOf(moved), storeIdOf(first)]).toEqual([id, successor]);
  cpSync(moved, copy, { recursive: true });
  expect(new Set([storeIdOf(copy), storeIdOf(copy), storeIdOf(moved), successor]).size).toBe(3);
});

it('takes a backup for a copy when it is restored to where a store in use came from', () => {
  const [first, moved, backup] = [scratch(), scratch(), scratch()];
  const [open, storeIn] = [(home) => new Paths({ XDG_DATA_HOME: home }), (home) => join(home, 'gilt')];
  const { storeId } = open(first);
  cpSync(storeIn(first), storeIn(backup), { recursive: true });
  renameSync(storeIn(first), storeIn(moved));
  const sockets = open(moved).runtimeFolder();
  onTestFinished(() => rmSync(sockets, { recursive: true }));
  renameSync(storeIn(backup), storeIn(first));
  expect([open(first).storeId === storeId, open(moved).storeId === storeId]).toEqual([false, true]);
  // The first release's machines name no store.
  expect([first, moved].map((home) => isCopied({ paths: open(home) }, {}))).toEqual([true, false]);
});

it('counts the tightest cgroup above a process, without its page cache', () => {
  const root = scratch({
    'a/memory.max': '1000\n',
    'a/memory.current': '900\n',
    'a/memory.stat': 'anon 600\nactive_file 100\ninactive_file 200\n',
    'a/b/memory.max': 'max\n',
    'memory/c/memory.limit_in_bytes': '500\n',
    'memory/c/memory.usage_in_bytes': '450\n',
    'memory/c/memory.stat': 'inactive_file 7\ntotal_inactive_file 20\n',
  });
  expect(['0::/a/b\n', '4:memory:/c\n0::/\n', '0::/\n'].map((lines) => roomInCgroups(lines, root))).toEqual([
    400,
    70,
    Infinity,
  ]);
});

it('keeps the start and the end of a record that is too long, and all of one that is not', () => {
  const keep = (...chunks) => {
    const log = new HeadAndTail();
    return Buffer.concat([...chunks.map((chunk) => log.take(Buffer.from(chunk))), log.rest()]);
  };
  expect(keep('first', Buffer.alloc(62 * MiB), 'last')).toHaveLength(62 * MiB + 9);
  const cut = keep('first', Buffer.alloc(70 * MiB), 'last');
  expect([`${cut.subarray(0, 5)}`, `${cut.subarray(-4)}`, cut.includes('6M of this log are left out')]).toEqual([
    'first',
    'last',
    true,
  ]);
  expect(cut.length).toBeLessThan(MAX_RECORD_BYTES + 100);
});

it("cuts a program's log down to its end", async () => {
  const folder = scratch({ 'console.log': Buffer.alloc(9 * MiB), 'disk.qcow2': Buffer.alloc(9 * MiB) });
  appendFileSync(join(folder, 'console.log'), 'last');
  await trimLogs(folder);
  const [log, disk] = ['console.log', 'disk.qcow2'].map((name) => readFileSync(join(folder, name)));
  expect([log.length, `${log.subarray(-4)}`, disk.length]).toEqual([4 * MiB, 'last', 9 * MiB]);
});
