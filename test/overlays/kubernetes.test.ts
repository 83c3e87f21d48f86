import { once } from 'node:events';
import { delimiter, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { execa } from 'execa';
import fc from 'fast-check';
import { expect, it } from 'vitest';
import { NAME_PATTERN } from '../../host/names.js';
import { CLI_FILE } from '../../host/package-files.js';
import { Gilt } from '../../index.js';
import { Machine } from '../../machine/machine.js';
import { Cluster } from '../../overlays/kubernetes/cluster.js';
import { stateOf } from '../../overlays/kubernetes/pod-state.js';
import { objectName } from '../../overlays/kubernetes/records.js';
import { LINUX } from '../../platforms/container/linux-system.js';
import { storeEnv } from '../../scripts/scratch-stores.js';
import { scratch } from '../support/files.js';
import { freePort } from '../support/http.js';
import { serve } from '../support/servers.js';

// test/cluster/ has the real cluster. These cover what one node does not do on request.
const kubeconfig = (name, server, more = '') => `
clusters: [{ name: ${name}, cluster: { server: "${server}", insecure-skip-tls-verify: true } }]
users: [{ name: me, user: { token: secret-${name} } }]
contexts: [{ name: ${name}, context: { cluster: ${name}, user: me, namespace: team-${name} } }]
${more}`;

function overlaysAt(server) {
  const folder = scratch({ config: kubeconfig('a', server, 'current-context: a') });
  return Gilt.open({ env: { ...storeEnv(folder), KUBECONFIG: join(folder, 'config') }, on: 'kubernetes' }).then(
    (gilt) => gilt.overlays,
  );
}

it('merges kubeconfigs as kubectl does', () => {
  const folder = scratch({
    a: kubeconfig('a', 'https://a.test'),
    b: kubeconfig('b', 'https://b.test', 'current-context: b'),
  });
  const env = { KUBECONFIG: ['a', 'missing', 'b'].map((name) => join(folder, name)).join(delimiter) };
  expect(new Cluster(env, {})).toMatchObject({ server: 'https://b.test', namespace: 'team-b' });
  expect(new Cluster(env, {}).config.getCurrentUser().token).toBe('secret-a');
  expect(new Cluster(env, { context: 'a', namespace: 'x' })).toMatchObject({
    server: 'https://a.test',
    namespace: 'x',
  });
  expect(() => new Cluster(env, { namespace: '../x' })).toThrow('not a valid namespace');
});

it('names a kubeconfig that is missing or broken, and does not quote it', () => {
  const folder = scratch({ broken: 'users: [{ token: hush\n  x' });
  expect(() => new Cluster({ HOME: folder }, {})).toThrow(`There is no kubeconfig at ${folder}/.kube/config`);
  expect(() => new Cluster({ KUBECONFIG: join(folder, 'broken') }, {})).toThrow(
    /^(?!.*hush).*broken is not a kubeconfig/s,
  );
});

it('says that a cluster cannot be reached, and tries a busy one again', async () => {
  await expect((await overlaysAt(`http://127.0.0.1:${await freePort()}`)).list()).rejects.toMatchObject({
    code: 'cluster',
    message: expect.stringMatching(/^Could not reach the cluster at \S+ connect ECONNREFUSED/),
  });
  let count = 0;
  const { url } = await serve((_request, response) =>
    response.writeHead(++count === 1 ? 429 : 200, { 'content-type': 'application/json' }).end('{"items":[]}'),
  );
  expect([await (await overlaysAt(url)).list(), count]).toEqual([[], 3]);
});

it('sends a request again after a passing fault, but a creation only when it had no effect', async () => {
  const replies = [[503], [200], [409, 'Conflict'], [201], [409, 'AlreadyExists'], [500]];
  const { url, requests } = await serve((_request, response) => {
    const [status, reason] = replies.shift();
    response.writeHead(status, { 'content-type': 'application/json' }).end(JSON.stringify({ reason, items: [] }));
  });
  const folder = scratch({ config: kubeconfig('a', url, 'current-context: a') });
  const cluster = new Cluster({ KUBECONFIG: join(folder, 'config') }, {});
  await cluster.request('list', (core, namespace) => core.listNamespacedPod({ namespace }));
  const create = () => cluster.create('create', (core, namespace) => core.createNamespacedPod({ namespace, body: {} }));
  await create();
  for (const code of ['conflict', 'cluster']) await expect(create()).rejects.toMatchObject({ code });
  expect(requests).toHaveLength(6);
});

it('kills a command that reaches its machine only after its timeout', async () => {
  const seen = [];
  const run = async ({ argv, signal }) => {
    if (argv[0] !== 'work') return seen.push('kill') && 0;
    await sleep(200);
    seen.push('work');
    await once(signal, 'abort');
  };
  expect(await new Machine({ run }, { user: 'root' }, LINUX).exec(['work'], { timeoutMs: 10 })).toMatchObject({
    timedOut: true,
  });
  expect(seen).toEqual(['kill', 'work', 'kill']);
});

it('gives each id a name of its own that Kubernetes takes', () => {
  const ids = fc.oneof(fc.stringMatching(NAME_PATTERN), fc.stringMatching(/^[aA][aA._-]{0,3}$/));
  const property = fc.property(ids, ids, (one, other) => {
    expect(objectName(one)).toMatch(/^[a-z]([a-z0-9-]{0,61}[a-z0-9])$/);
    expect(objectName(one) === objectName(other)).toBe(one === other);
  });
  fc.assert(property, { seed: 1, numRuns: 1000 });
  expect(objectName('task-1')).toBe('gilt-task-1');
});

const at = (seconds) => new Date(seconds * 1000);
const unready = (since) => ({
  phase: 'Running',
  conditions: [{ type: 'Ready', status: 'False', lastTransitionTime: at(since) }],
  containerStatuses: [{ started: true, state: { running: { startedAt: at(10) } } }],
});

it.each([
  [unready(5), 'pending', undefined],
  [unready(99), 'failed', 'Its node does not report'],
  [{ phase: 'Failed', reason: 'Evicted', message: 'Low on memory' }, 'failed', 'Evicted: Low on memory'],
  [
    { containerStatuses: [{ state: { terminated: { reason: 'OOMKilled', exitCode: 137 } } }] },
    'failed',
    'OOMKilled: its container ended with code 137',
  ],
])("reads a pod's state (%#)", (podStatus, status, reason) => {
  expect(stateOf({ status: podStatus })).toEqual({ status, reason });
});

it.each([
  [['overlay', 'list', '--namespace', 'x'], '--namespace needs --on kubernetes'],
  [['run', 'image', '--pull-secret', 'x', '--', 'true'], '--pull-secret needs --on kubernetes'],
  [['overlay', 'start', 'a/b', '--on', 'kubernetes', '--request-cpus', '0'], 'above zero'],
  [['overlay', 'list', '--on', 'k8s'], 'local, kubernetes'],
])('refuses %j', async (args, words) => {
  const { exitCode, stderr } = await execa(process.execPath, [CLI_FILE, ...args], {
    env: storeEnv(scratch()),
    reject: false,
  });
  expect([exitCode, stderr]).toEqual([2, expect.stringContaining(words)]);
});
