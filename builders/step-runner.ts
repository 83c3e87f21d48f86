import type { Machine } from '../overlays/machine.js';
import type { HashedFile } from '../registry/digest.js';
import type { Build } from './build.js';
import { type CommandOperation, inputsOf, type Operation } from './operations.js';

/** Turns one operation into the next file of a stack: a layer, or a disk. */
export interface Workbench {
  /** Goes into cache keys. Change it when the same operation would give another file. */
  readonly format: string;
  apply(stack: HashedFile[], operation: Operation): Promise<HashedFile>;
}

/** These reach a step but no cache key and no golden. */
const PROXY_VARIABLES = /^(https?|no)_proxy$/i;

/** Applies each operation to the result of the one before, or takes its result from the cache. */
export async function runSteps(
  bench: Workbench,
  base: HashedFile[],
  operations: Operation[],
  build: Build,
): Promise<HashedFile[]> {
  const stack = [...base];
  for (const operation of operations) {
    const inputs = {
      format: bench.format,
      on: stack.map(({ digest }) => digest),
      epoch: build.epoch,
      operation: inputsOf(operation),
    };
    stack.push(await build.cache.step(operation.title, inputs, build, () => bench.apply([...stack], operation)));
  }
  return stack;
}

export function runCommand(
  machine: Machine,
  { argv, user, env, timeoutMs }: CommandOperation,
  build: Build,
): Promise<void> {
  const proxies = Object.entries(build.host.env).filter(
    (pair): pair is [string, string] => PROXY_VARIABLES.test(pair[0]) && !!pair[1],
  );
  return machine.mustRun('Its command', argv, {
    user,
    env: {
      ...Object.fromEntries(proxies),
      DEBIAN_FRONTEND: 'noninteractive',
      SOURCE_DATE_EPOCH: `${build.epoch}`,
      ...env,
    },
    timeoutMs,
    killLeftovers: true,
    onProgress: build.onProgress,
    signal: build.signal,
  });
}
