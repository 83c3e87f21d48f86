import { promisify } from 'node:util';
import type { Container } from './container.js';
import { statusOf } from './engine.js';

/** Every task's container is given this, since engines differ in which value stands for their default. */
export const CPU_SHARES = 1024;
const LEAST_SHARES = 2;

/**
 * Leaves a container only the processor time that others do not want, until `claimed` aborts or this is disposed of.
 * Unlike a nice value, its cgroup's weight can be given back by an ordinary user, and covers all of its processes.
 */
export async function lowerPriority(container: Container, claimed: AbortSignal): Promise<AsyncDisposable | undefined> {
  if (claimed.aborted || !(await container.engine.facts()).limitsCpu) return undefined;
  try {
    await setShares(container, LEAST_SHARES);
  } catch (error) {
    // Podman before 4.3 has no such call.
    if (statusOf((error as Error).cause) === 404) return undefined;
    throw error;
  }
  let restoring: Promise<void> | undefined;
  const restore = (): Promise<void> => (restoring ??= setShares(container, CPU_SHARES));
  claimed.addEventListener('abort', () => restore().catch(() => {}));
  if (claimed.aborted) await restore();
  return { [Symbol.asyncDispose]: restore };
}

async function setShares(container: Container, shares: number): Promise<void> {
  const { engine, name } = container;
  const what = 'set the priority of';
  if ((await engine.facts()).kind === 'docker')
    return container.ask(what, (running) => running.update({ CpuShares: shares }));
  const update = {
    path: `/v4.0.0/libpod/containers/${name}/update`,
    method: 'POST',
    options: { cpu: { shares } },
    statusCodes: { 200: true, 201: true, 404: 'no such call' },
  };
  await engine.request(`${what} the container`, (docker) => promisify(docker.modem.dial).call(docker.modem, update));
}
