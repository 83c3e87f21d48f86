import { readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { GiB, MiB } from '../../../host/units.js';
import { lockPathOf } from '../../../recipes/lock.js';
import { digestOf } from '../../../registry/digest.js';
import { scratch } from '../../support/files.js';
import { realRegistry } from '../../support/registry.js';
import { serve } from '../../support/servers.js';
import { commandLines, recipeFile, recorder, sh } from '../../support/system.js';
import { makeMac } from './mac.js';

const mac = makeMac();
const { gilt, cli } = await mac.openStore('mac builds');
const allocated = (path) => statSync(path).blocks * 512;
const fromIpsw = (name, rest) => recipeFile(`name: ${name}\nfrom: { ipsw: ${mac.ipsw} }\n${rest}`);

const RECIPE = (url) => `
name: office
from: { ipsw: latest }
resources: { disk: 40G, memory: 6G }
display: { size: 800x600 }
steps:
  - env: { GREETING: "it's <a> & \\"b\\"" }
  - packages: { apt: unused, brew: [wget, python@3.13] }
  - write: { path: /etc/notes/root, content: secret, mode: 0600 }
  - { copy: { from: files, to: /Users/lume/files }, user: lume }
  - download: { url: ${url}/tool, to: /usr/local/bin/tool, mode: 0755 }
  - run: id -un >/etc/notes/who; touch /tmp/before; sleep 600 &
  - run: "! pgrep -f '^sleep 600'"
  - reboot
  - { run: test ! -e /tmp/before; echo "$GREETING" >greeting, user: lume }
  - { service: { name: greeter, command: 'echo "$GREETING <&> $(id -un)"; exec sleep 700' }, user: lume }
ready: test -s /tmp/gilt-greeter.log
warm: [touch /tmp/warm]
test: [wget, test -e /tmp/warm]`;

it('installs macOS, runs every kind of step, and keeps the restore image that the lock has', async () => {
  const { url } = await serve((request, response) => response.end(request.url === '/tool' ? 'echo tool' : 'PK latest'));
  writeFileSync(join(mac.folder, 'latest'), `${url}/latest.ipsw`);
  const recipe = recipeFile(RECIPE(url), { 'files/a.txt': 'copied' });
  await gilt.images.create(recipe);
  expect(mac.running()).toEqual([]);
  expect(await gilt.images.info('office')).toMatchObject({ platform: 'macos-lume' });
  {
    await using overlay = await gilt.overlays.start('office');
    expect(mac.running()).toMatchObject([{ display: '800x600', memorySize: 6 * GiB, diskSize: 40 * GiB }]);
    const script = `python@3.13; tool; cat /etc/notes/who greeting /tmp/gilt-greeter.log
      find /etc/notes/root files/a.txt -printf '%u %m\n'`;
    const greeting = `it's <a> & "b"`;
    const expected = ['python@3.13', 'tool', 'root', greeting, `${greeting} <&> lume`, 'root 600', 'lume 644'];
    expect((await sh(overlay, script)).split('\n')).toEqual(expected);
    expect(await commandLines(overlay)).toContain('sleep 700');
  }

  writeFileSync(join(mac.folder, 'latest'), `${url}/newer.ipsw`);
  writeFileSync(recipe, 'name: changed\nfrom: { ipsw: latest }\nresources: { disk: 40G }');
  const progress = recorder();
  await gilt.images.create(recipe, { ...progress, locked: true });
  expect(progress.steps).toContain('cached: Install macOS');
  expect([mac.timesCalled('ipsw'), mac.timesCalled('create')]).toEqual([1, 1]);
  expect(readFileSync(lockPathOf(recipe), 'utf8')).toContain(digestOf('PK latest'));
});

it("runs and extends an image that came through a registry in Lume's format, and keeps its holes", async () => {
  const { host } = await realRegistry();
  await gilt.images.push('office', `${host}/office`, { as: 'lume' });
  await gilt.images.push('office', `${host}/office:whole`);
  const other = (await mac.openStore('mac puller')).gilt;
  const { digest } = await gilt.images.info('office');
  expect(await other.images.pull(`${host}/office:whole`)).toMatchObject({ digest });
  await other.images.pull(`${host}/office`, { name: 'pulled' });
  {
    await using overlay = await other.overlays.start('pulled');
    expect(await sh(overlay, 'wget; sudo cat /etc/notes/root')).toBe('wget\nsecret');
  }

  const child = `name: child\nfrom: { oci: ${host}/office }\nresources: { disk: 50G }\nsteps: [run: wget >/etc/child]`;
  await other.images.create(recipeFile(`${child}\ntest: [grep wget /etc/child]`));
  const bundle = join(scratch(), 'bundle');
  await other.images.export('child', bundle, { as: 'lume' });
  expect(JSON.parse(readFileSync(join(bundle, 'config.json')))).toMatchObject({ display: '800x600', os: 'macOS' });
  const stored = await Promise.all(['pulled', 'child'].map(async (name) => (await other.images.info(name)).path));
  const disks = [...stored, join(bundle, 'disk.img')];
  expect(disks.map((path) => statSync(path).size / MiB)).toEqual([40, 50, 50]);
  expect(Math.max(...disks.map(allocated))).toBeLessThan(2 * MiB);
});

it('ends the machine of a failed step, or keeps it for --debug', async () => {
  const recipe = fromIpsw('broken', 'steps: [run: echo clue >/tmp/clue; echo why >&2; exit 3]');
  await expect(gilt.images.create(recipe)).rejects.toThrow('exited with code 3');
  expect(mac.running()).toEqual([]);
  const { exitCode, stderr } = await cli(['image', 'create', recipe, '--debug']);
  const [id] = /broken-debug-\w+/.exec(stderr);
  expect([exitCode, await sh(await gilt.overlays.get(id), 'cat /tmp/clue')]).toEqual([1, 'clue']);
  await (await gilt.overlays.get(id)).remove();
  expect(mac.running()).toEqual([]);
});

it('seals no disk that macOS did not shut down on', async () => {
  const crash = String.raw`printf '#!/bin/sh\necho crash >/run/power\n' >/sbin/shutdown`;
  const recipe = fromIpsw('crashed', `steps:\n  - run: ${crash}`);
  await expect(gilt.images.create(recipe)).rejects.toThrow('ended before macOS had shut down');
  await expect(gilt.images.info('crashed')).rejects.toMatchObject({ code: 'not-found' });
});

it('says so when a guest has another password', async () => {
  const recipe = fromIpsw('locked', 'steps: [run: echo lume:other | chpasswd, reboot]');
  await expect(gilt.images.create(recipe)).rejects.toThrow("refuses the user lume with Lume's usual password");
  expect(mac.running()).toEqual([]);
});

it('names a version that it does not know, a disk that is too small, and a file that is no restore image', async () => {
  await expect(gilt.images.create('macos-lume', { version: '11' })).rejects.toThrow('no restore image of macOS 11');
  await expect(gilt.images.create(fromIpsw('small', 'resources: { disk: 20G }'))).rejects.toThrow('30G or more');
  const ipsw = join(scratch({ 'page.ipsw': '<html>' }), 'page.ipsw');
  await expect(gilt.images.create('macos-lume', { ipsw })).rejects.toMatchObject({
    output: expect.stringContaining('The restore image failed to load'),
  });
});
