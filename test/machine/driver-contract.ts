import { randomBytes } from 'node:crypto';
import { connect } from 'node:net';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { afterEach, beforeAll, describe, expect, it } from 'vitest';
import { hashFile, hexOf } from '../../registry/digest.js';
import { canReach, commandLines, HELLO, openStore, sh, startEcho } from '../support/system.js';
import { commandContract } from './command-contract.js';

/** What every driver must do. `die` is a script that makes the machine end by itself. */
export function driverContract(title, { platform, engine, die, offline = { network: 'none' } }) {
  describe(title, async () => {
    const image = `hello-${platform}`;
    const store = await openStore({ engine });
    let started = [];
    const start = async (options = {}) => {
      const overlay = await store.gilt.overlays.start(image, options);
      started.push(overlay);
      return overlay;
    };

    beforeAll(async () => {
      await store.gilt.images.create(HELLO, { platform, name: image });
    });
    afterEach(async () => {
      for (const overlay of started) await overlay[Symbol.asyncDispose]();
      started = [];
    });

    it('starts with what the recipe made', async () => {
      const script =
        'cat /etc/greeting; echo; stat -c %a /etc/greeting; cat $TASK_HOME/state; echo 7 | jq ". * 6"; id -un; pwd';
      expect(await sh(await start(), script)).toBe('hello\n644\npristine\n42\nroot\n/root');
    });

    it('tells what a task changed, commits it as one more file, and goes on', async () => {
      const { images } = store.gilt;
      const name = `committed-${engine}-${platform}`;
      const overlay = await start();
      await sh(
        overlay,
        `cd /srv/task; cp -p state /tmp/was; echo PRISTINE >state; touch -r /tmp/was state; rm /tmp/was /etc/greeting
        echo new >'né w'; ln -s state link; chmod 700 .; touch /etc/passwd; dpkg --remove jq >/dev/null
        setsid -f sh -c 'while sleep 0.1; do echo >>/dev/shm/ticks; done' >/dev/null 2>&1`,
      );
      const expected = {
        files: [
          { path: '/etc/greeting', change: 'removed' },
          { path: '/srv/task', change: 'changed', what: ['mode'] },
          { path: '/srv/task/link', change: 'added' },
          { path: '/srv/task/né w', change: 'added' },
          { path: '/srv/task/state', change: 'changed', what: ['content'] },
          { path: '/usr/bin/jq', change: 'removed' },
        ],
        packages: [{ name: 'jq', change: 'removed', from: expect.stringMatching(/^1\./) }],
      };
      const withoutDpkg = ({ files, packages }) => ({
        packages,
        files: files.filter(({ path }) => !/^\/(usr\/share|var\/l.*dpkg)/.test(path)),
      });
      expect(withoutDpkg(await overlay.diff())).toEqual(expected);

      const parent = await images.info(image);
      await images.clone(image, name);
      expect(await overlay.commit(name)).toMatchObject({ name, previous: parent.digest });
      const ticks = await sh(overlay, 'touch /after; wc -l </dev/shm/ticks');
      await expect.poll(() => sh(overlay, 'wc -l </dev/shm/ticks')).not.toBe(ticks);
      await overlay.remove();

      const child = await images.info(name);
      expect(child).toMatchObject({ promise: 'changed-by-hand', files: [...parent.files, expect.any(String)] });
      expect(child.size - parent.size).toBeLessThan(20 * 2 ** 20);
      expect(withoutDpkg(await images.diff(image, name))).toEqual(expected);
      await expect(images.verify(name, { rebuild: true })).rejects.toThrow('changed by hand');
      expect(await images.rollback(name)).toMatchObject({ digest: parent.digest, promise: 'bit-identical' });
    });

    it('forgets at a reset what a task wrote, deleted and started', async () => {
      const overlay = await start();
      const before = await overlay.info();
      await sh(
        overlay,
        'echo dirty >/srv/task/state; touch /new /dev/shm/new; rm /etc/greeting; setsid -f sleep 7001 >/dev/null 2>&1',
      );
      expect(await commandLines(overlay)).toContain('sleep 7001');
      await overlay.reset();
      expect(await sh(overlay, 'cat /srv/task/state /etc/greeting; ls /new /dev/shm/new 2>/dev/null || true')).toBe(
        'pristine\nhello',
      );
      expect(await commandLines(overlay)).not.toContain('sleep 7001');
      expect(await overlay.info()).toEqual(before);
    });

    it("keeps two overlays from seeing each other's files, processes and ports", async () => {
      const [one, other] = [await start(), await start()];
      await sh(one, 'echo one >/srv/task/state; setsid -f sleep 7002 >/dev/null 2>&1');
      await startEcho(one, '0.0.0.0:7000');
      const address = `${(await sh(one, 'hostname -I')).split(' ')[0]}:7000`;
      expect(await canReach(one, address)).toBe(true);
      expect(await canReach(other, address)).toBe(false);
      expect(await sh(other, 'cat /srv/task/state')).toBe('pristine');
      expect(await commandLines(other)).not.toContain('sleep 7002');
    });

    it('resets after rm -rf /*, with the golden unchanged', async () => {
      const overlay = await start();
      await overlay.exec(['sh', '-c', 'rm -rf /* 2>/dev/null']);
      await expect(overlay.exec(['ls'])).rejects.toThrow(/Could not run ls/);
      await overlay.reset();
      expect(await sh(overlay, 'cat /srv/task/state')).toBe('pristine');
      const { digest, files } = await store.gilt.images.info(image);
      for (const expected of [digest, ...files]) {
        expect((await hashFile(join(store.paths.data, 'blobs/sha256', hexOf(expected)))).digest).toBe(expected);
      }
    });

    commandContract(start, store.cli);

    it('reports a machine that dies, with its log, and brings it back at a reset', async () => {
      const overlay = await start();
      const failure = { code: 'machine-died', output: expect.stringContaining('last words') };
      await expect(overlay.exec(['sh', '-c', `${die}; sleep 7040`])).rejects.toMatchObject(failure);
      await expect(overlay.exec(['true'])).rejects.toMatchObject(failure);
      expect((await overlay.info()).status).not.toBe('running');
      expect(await overlay.logs()).toContain('last words');
      await overlay.reset();
      expect([(await overlay.info()).status, await sh(overlay, 'cat /srv/task/state')]).toEqual([
        'running',
        'pristine',
      ]);
    });

    it('forwards a port with no network, and keeps it across a reset', async () => {
      const overlay = await start({ ...offline, ports: [{ guest: 7000 }] });
      expect(await sh(overlay, 'tail -n +2 /proc/net/route; hostname -I')).toBe('');
      const { ports } = await overlay.info();
      const echoes = async (size) => {
        const sent = randomBytes(size);
        const client = connect({ port: ports[7000], host: '127.0.0.1', allowHalfOpen: true });
        return (await buffer(client.end(sent))).equals(sent);
      };
      await expect(overlay.connect(7000)).rejects.toThrow('nothing listens there');
      await startEcho(overlay, '127.0.0.1:7000');
      expect(await echoes(5_000_000)).toBe(true);
      await overlay.reset();
      await startEcho(overlay, '127.0.0.1:7000');
      expect((await overlay.info()).ports).toEqual(ports);
      expect(await Promise.all(Array.from({ length: 20 }, () => echoes(1000)))).toEqual(Array(20).fill(true));
      await overlay.remove();
      await expect(echoes(1)).rejects.toMatchObject({ code: 'ECONNREFUSED' });
    });

    it('says that a headless image has no screen', async () => {
      await expect((await start()).screenshot()).rejects.toThrow('This image has no screen');
    });

    it('refuses --gpus here with a reason, and leaves no overlay', async () => {
      const name = `gpu-${platform}-${engine}`;
      await expect(start({ name, gpus: 'device=97' })).rejects.toMatchObject({
        hint: expect.stringContaining('--gpus'),
      });
      await expect(store.gilt.overlays.get(name)).rejects.toMatchObject({ code: 'not-found' });
    });
  });
}
