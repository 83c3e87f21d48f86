import { symlinkSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { expect, inject, it, onTestFinished } from 'vitest';
import { randomId } from '../../../host/files.js';
import { packageFile } from '../../../host/package-files.js';
import { MiB } from '../../../host/units.js';
import { WindowsDriver } from '../../../platforms/windows/driver.js';
import { WINDOWS_SETTINGS } from '../../../platforms/windows/settings.js';
import { waitForQemu } from '../../../platforms/windows/setup.js';
import { contextOf } from '../../support/faults.js';
import { scratch } from '../../support/files.js';
import { serveFiles } from '../../support/servers.js';
import { openLoneStore, recipeFile } from '../../support/system.js';
import { driversIso, installerIso } from './media.js';
import { talkativeQemu } from './qemu.js';

const root = join(inject('root'), 'windows refusals');
const store = await openLoneStore('windows refusals', { env: await talkativeQemu(join(root, 'bin')) });
const FILES = {
  windows: await installerIso(join(root, 'windows')),
  drivers: await driversIso(join(root, 'drivers')),
  page: packageFile('LICENSE'),
};

/** A build from an ISO at a URL. The recipe's folder has a link. */
async function install({ drivers = 'drivers', memory = '2G', more = '', env = {} }) {
  const { url: origin, requests } = await serveFiles((path) => FILES[basename(path)]);
  // A port may come again, and the cache knows a download by its URL.
  const url = `${origin}/${randomId()}`;
  const recipe = recipeFile(
    `from: { iso: "${url}/windows", drivers: "${url}/${drivers}" }
resources: { memory: ${memory}, cpus: 1, disk: 32G }
${more.replace('URL', url)}`,
    { 'files/file': '' },
  );
  symlinkSync('file', join(dirname(recipe), 'files/link'));
  const { exitCode, stderr } = await store.cli(['image', 'create', recipe], { env: { ...store.env, ...env } });
  return { hasFailed: exitCode !== 0, stderr, fetched: requests.map((request) => basename(request.url)) };
}

it('wants to be told before it downloads Windows, and says first what the host lacks', async () => {
  expect(await store.cli(['image', 'create', 'windows-qemu', '--winarena-apps'])).toMatchObject({
    exitCode: 2,
    stderr: expect.stringContaining('Pass --download-iso'),
  });
  const bare = await store.cli(['image', 'create', 'windows-qemu', '--download-iso'], {
    env: { ...store.env, PATH: scratch() },
  });
  expect([bare.exitCode, bare.stderr]).toEqual([1, expect.stringContaining('gilt needs qemu-system-x86_64')]);
});

it('warns before the download that an evaluation cannot activate through a proxy', async () => {
  const { url, requests } = await serveFiles(() => undefined);
  // The preflight then refuses the memory, so nothing is downloaded.
  const args = ['image', 'create', 'windows-qemu', '--download-iso', '--memory', '900G'];
  const { stderr } = await store.cli(args, { env: { ...store.env, HTTPS_PROXY: url } });
  expect(stderr).toMatch(/Warning: HTTPS_PROXY is set, but Windows activates.*this host has/s);
  expect(requests).toEqual([]);
});

it('refuses an edition that no evaluation has', () =>
  expect(store.gilt.images.create(recipeFile('from: { iso: enterprise, edition: Pro }'))).rejects.toThrow(
    'The evaluation "enterprise" has no edition "Pro"',
  ));

it.each([
  ['every step runs as the logged-in user', { more: 'steps: [{ run: a, user: other }]' }, []],
  ['it is a link', { more: "steps: [copy: { from: files, to: 'C:/files' }]" }, []],
  ['$PATH has no earlier value', { more: "steps: [env: { PATH: '$PATH;C:/bin' }]" }, []],
  ['GILT_SETUP_STALL must be a time', { env: { GILT_SETUP_STALL: 'long' } }, []],
  ['of memory, and this host has', { memory: '900G' }, []],
  ["'nothing' is not a valid device model", { env: { MORE_OPTIONS: '-device nothing' } }, []],
  ['is not a virtio-win ISO', { drivers: 'page' }, ['page']],
  ['status 404', { more: "steps: [download: { url: URL/gone, to: 'C:/a' }]" }, ['drivers', 'gone']],
])('says "%s" before it downloads the ISO', async (message, options, fetched) => {
  expect(await install(options)).toEqual({ hasFailed: true, stderr: expect.stringContaining(message), fetched });
});

it('reads a UDF disc from a URL, and does not wait for a stall when the disc does not boot', async () => {
  expect(await install({})).toEqual({
    hasFailed: true,
    stderr: expect.stringContaining('The step "Install Windows 11 Pro" failed. The ISO did not boot with UEFI'),
    fetched: ['drivers', 'windows'],
  });
});

it.each([
  ['a restart of the guest', '', 'stopped'],
  ['an error', '-device nothing', 'failed'],
  ['a SIGTERM', '-S', 'failed'],
])('judges a QEMU that has warned by how it ended: %s', async (_, options, status) => {
  const { host } = contextOf(store);
  const [driver, folder] = [new WindowsDriver({ ...host, env: { ...host.env, MORE_OPTIONS: options } }), scratch()];
  onTestFinished(() => driver.destroy(folder));
  // With a blank disk the BIOS restarts the machine at once.
  const settings = {
    ...WINDOWS_SETTINGS,
    control: 'windows-runner-1',
    resources: { memory: 64 * MiB, cpus: 1, disk: 8 * MiB },
    hardware: { ...WINDOWS_SETTINGS.hardware, firmware: 'bios' },
  };
  const vm = await driver.startForSetup(folder, { files: [], extras: {}, settings, network: 'none' }, []);
  if (options === '-S') await waitForQemu(vm).then(() => process.kill(vm.pid, 'SIGTERM'));
  await expect.poll(() => vm.isRunning).toBe(false);
  expect([await vm.status(), await vm.logs()]).toEqual([status, expect.stringContaining('is deprecated')]);
});
