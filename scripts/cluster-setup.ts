import { mkdtemp, readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { execa } from 'execa';
import { packageFile } from '../host/package-files.js';
import { Gilt, type KubernetesOptions } from '../index.js';

const LOGIN = { username: 'tester', password: 'secret' };

export interface ClusterSetup {
  /** For a user who has only the rights of deploy/. */
  env: Record<string, string>;
  kubernetes: KubernetesOptions;
}

/** As the cluster's administrator. */
export async function kubectl(...args: string[]): Promise<string> {
  return (await execa('kubectl', ['--namespace', 'gilt', ...args], { timeout: 300_000 })).stdout;
}

export function referenceOf(image: string): string {
  return `${process.env.GILT_TEST_REGISTRY}/${image}:1`;
}

/** Inside private-cluster.sh, does what docs/kubernetes.md tells a user to, and pushes the worker and `images`. */
export async function setUpCluster(images: string[]): Promise<ClusterSetup> {
  const registry = process.env.GILT_TEST_REGISTRY as string;
  await kubectl('apply', '--kustomize', packageFile('deploy'));
  const login = Object.entries({ server: registry, ...LOGIN }).map(([name, value]) => `--docker-${name}=${value}`);
  await kubectl('create', 'secret', 'docker-registry', 'login', ...login);
  await kubectl('wait', '--for=create', 'serviceaccount/default');

  // This /var/lib is the cluster's own, and goes with it.
  const folder = await mkdtemp('/var/lib/private/user-');
  const env = { KUBECONFIG: join(folder, 'kubeconfig'), DOCKER_CONFIG: folder };
  const config = JSON.parse(await kubectl('config', 'view', '--raw', '--output', 'json'));
  config.users[0].user.token = await kubectl('create', 'token', 'gilt', '--duration', '3h');
  await writeFile(env.KUBECONFIG, JSON.stringify(config));

  const gilt = await Gilt.open({ env });
  await gilt.registries.login(registry, LOGIN, { plainHttp: true });
  for (const image of ['kubernetes-worker', ...images])
    await gilt.images.push(image, referenceOf(image), { plainHttp: true });
  const workerImage = referenceOf('kubernetes-worker');
  return { env, kubernetes: { namespace: 'gilt', pullSecrets: ['login'], plainHttp: true, workerImage } };
}

/** The bytes of the image's blobs that the registry has sent to each pod's address, by its own log. */
export async function bytesPulled(image: string): Promise<Map<string, number>> {
  const log = await readFile(process.env.GILT_TEST_REGISTRY_LOG as string, 'utf8');
  const totals = new Map<string, number>();
  for (const [, address = '', name, size] of log.matchAll(/^(\S+) .*"GET \/v2\/(\S+)\/blobs\/\S+ \S+" 20\d (\d+)/gm))
    if (name === image && !process.env.GILT_TEST_REGISTRY?.startsWith(`${address}:`))
      totals.set(address, (totals.get(address) ?? 0) + Number(size));
  return totals;
}
