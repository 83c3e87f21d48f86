import { readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, it } from 'vitest';
import { findProgram } from '../../host/programs.js';
import { CONTAINER_CHECKS } from '../../platforms/container/checks.js';
import { podmanHome } from '../../platforms/container/podman-service.js';
import { findQemu } from '../../platforms/qemu/program.js';
import { stopServices } from '../../scripts/scratch-stores.js';
import { askEngine, contextOf, unfinishedFiles } from '../support/faults.js';
import { scratch } from '../support/files.js';
import { pathWith } from '../support/programs.js';
import { serve } from '../support/servers.js';
import { openStore } from '../support/system.js';

const BROKEN_PASST = 'echo "Failed to detach isolating namespaces: Operation not permitted" >&2; exit 1';

const open = (engine, env) => openStore({ name: `doctor-${engine}`, engine, env });
const checksOf = async ({ gilt }) => Object.fromEntries((await gilt.doctor()).map((check) => [check.name, check]));

it.each(['docker', 'podman'])(
  'starts a container on %s and a VM with an empty store, and leaves nothing',
  async (engine) => {
    const store = await open(engine);
    expect(await checksOf(store)).toMatchObject({
      network: { status: 'ok', detail: expect.stringMatching(/passt$/) },
      container: { status: 'ok' },
      vm: { status: 'ok' },
    });
    const filters = { label: [`gilt.store=${store.paths.storeId}`] };
    expect(await askEngine(store, (docker) => docker.listContainers({ all: true, filters }))).toEqual([]);
    expect(unfinishedFiles(store)).toEqual([]);
  },
);

it.each([
  ['missing', undefined, 'passt is not installed'],
  ['broken', BROKEN_PASST, 'passt does not start (Failed to detach isolating namespaces'],
])('gives guests a network where passt is %s', async (_, passt, reason) => {
  expect(await checksOf(await open('docker', { PATH: pathWith({ passt }) }))).toMatchObject({
    network: { status: 'warning', detail: expect.stringContaining(reason) },
    container: { status: 'ok' },
    vm: { status: 'ok' },
  });
});

it('fails for programs that are installed and do not work', async () => {
  const qemu = `case $* in *q35*-netdev*) echo no such device >&2; exit 1 ;; esac
    exec ${findProgram('qemu-system-x86_64', process.env)} "$@"`;
  // The service must not start with a PATH that is deleted after this test.
  await askEngine(await open('podman'), (docker) => docker.ping());
  const store = await open('podman', { PATH: pathWith({ 'qemu-system-x86_64': qemu, nsenter: 'echo denied >&2' }) });
  expect(await checksOf(store)).toMatchObject({
    engine: { status: 'ok' },
    container: { status: 'failed', detail: 'Could not give the machine its network: denied' },
    vm: { status: 'failed', detail: 'A VM did not start: no such device' },
  });
});

it('reports versions and results, and no password, address, token or home folder', async () => {
  const { host } = new URL((await serve((_, response) => response.writeHead(500).end())).url);
  const { cli, env } = await open('docker');
  const HOME = dirname(env.XDG_DATA_HOME);
  const secrets = { DOCKER_HOST: `tcp://ada:hunter2@${host}`, GILT_TOKEN: 'hunter2hunter2hunter2', HOME };
  for (const format of [[], ['--format', 'json']]) {
    const { stdout, exitCode } = await cli(['doctor', '--report', ...format], { env: { ...env, ...secrets } });
    expect(exitCode).toBe(1);
    for (const text of [process.versions.node, 'QEMU emulator version', 'GILT_TOKEN', 'A VM started', '~/data/gilt'])
      expect(stdout).toContain(text);
    for (const text of ['hunter2', 'ada:', host, HOME]) expect(stdout).not.toContain(text);
  }
});

it("reports neither a store's folder outside the home folder nor an image of the user's own", async () => {
  const own = {
    GILT_BOOTSTRAP_IMAGE: 'registry.corp.test/team/debian:trixie',
    PATH: pathWith({ mmdebstrap: undefined }),
  };
  const { cli, env } = await open('docker', own);
  const { stdout } = await cli(['doctor', '--report']);
  for (const text of ['$XDG_DATA_HOME/gilt', 'In a container of $GILT_BOOTSTRAP_IMAGE']) expect(stdout).toContain(text);
  for (const text of ['corp.test', env.XDG_DATA_HOME]) expect(stdout).not.toContain(text);
});

it.each([
  ['0.8.4', /^In a container/],
  ['1.3.5', /^On this host/],
  ['1.10.0', /^On this host/],
])("takes the host's mmdebstrap %s only if it is new enough", async (version, detail) => {
  const { host } = contextOf(await open('docker', { PATH: pathWith({ mmdebstrap: `echo mmdebstrap ${version}` }) }));
  expect((await CONTAINER_CHECKS.mmdebstrap(host)).detail).toMatch(detail);
});

it('tries the accelerator again after a verdict of TCG, which a list of platforms does not', async () => {
  // A program of its own has a verdict of its own, in which no test guest runs.
  const calls = join(scratch(), 'calls');
  const qemu = `echo "$1" >>${calls}; case $* in *probe.img*) exit 1 ;; esac
    exec ${findProgram('qemu-system-x86_64', process.env)} "$@"`;
  const store = await open('docker', { PATH: pathWith({ 'qemu-system-x86_64': qemu }) });
  const { host } = contextOf(store);
  const examinations = () => readFileSync(calls, 'utf8').match(/^--version$/gm).length;
  for (const _ of [1, 2]) expect(await findQemu(host)).toMatchObject({ accelerator: 'tcg' });
  await store.gilt.platforms();
  expect(examinations()).toBe(1);
  await store.gilt.doctor();
  expect(examinations()).toBe(2);
});

it("labels Podman's storage once where SELinux is on", async () => {
  // Stand-ins, since the kernel has no SELinux. A new disk has the type unlabeled_t.
  const [labels, calls] = ['labels', 'calls'].map((name) => join(scratch({ labels: 'unlabeled_t' }), name));
  const PATH = pathWith({
    selinuxenabled: 'exit 0',
    stat: `echo "system_u:object_r:$(cat ${labels}):s0"`,
    chcon: `echo "$*" >>${calls}; echo "\${2#--type=}" >${labels}`,
  });
  const store = await openStore({ name: 'selinux', engine: 'podman', env: { PATH } });
  for (const _ of [1, 2]) {
    await askEngine(store, (docker) => docker.ping());
    await stopServices(store.env);
  }
  const storage = join(podmanHome(contextOf(store).host), 'storage');
  expect(readFileSync(calls, 'utf8')).toBe(`--recursive --type=container_ro_file_t ${storage}\n`);
});
