import { mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import type { Build } from '../../builders/build.js';
import { guestFolder, STEP_TIMEOUT_MS } from '../../builders/operations.js';
import { keyOfStack } from '../../builders/step-runner.js';
import { GiltError, hasCode } from '../../host/errors.js';
import { randomId } from '../../host/files.js';
import { tarStream } from '../../host/tar.js';
import { toTarItem } from '../../machine/files/upload.js';
import { guestScript, shell } from '../../machine/transport.js';
import { type HashedFile, keyOf } from '../../registry/digest.js';
import type { Settings } from '../../registry/settings.js';
import type { VmExecutor } from './executor.js';

/** With no seed, each later boot would look for one. */
const RETIRE_CLOUD_INIT = '[ ! -d /etc/cloud ] || touch /etc/cloud/cloud-init.disabled';

/** The layer that gives a disk from elsewhere its user and gilt's agent. */
export async function adoptDisk(
  executor: VmExecutor,
  stack: HashedFile[],
  { user }: Settings,
  build: Build,
): Promise<HashedFile> {
  const script = await adoptionScript(user);
  const inputs = { format: executor.format, on: keyOfStack(stack), user, installer: keyOf(script) };
  return build.cache.step('Add the user and the guest agent', inputs, build, async () => {
    const seed = await writeSeed(script, build.folder);
    await executor.boot(stack, { seed, script }).catch((cause) => {
      if (!hasCode(cause, 'timeout', 'machine-died')) throw cause;
      throw new GiltError('guest-failed', `The disk did not boot to a system that gilt can reach. ${cause.message}`, {
        output: cause.output,
        hint: 'It needs systemd, and cloud-init or qemu-guest-agent. If it did not boot at all, set "hardware" in the recipe.',
        cause,
      });
    });
    // A disk that gilt made has the agent already, and so has not run the script.
    return executor.run(stack, (machine) =>
      machine.mustRun('Its command', shell(script + RETIRE_CLOUD_INIT), {
        timeoutMs: STEP_TIMEOUT_MS,
        signal: build.signal,
      }),
    );
  });
}

async function adoptionScript(user: string): Promise<string> {
  const items = (await guestFolder('vm'))
    .filter(({ path, type }) => type === 'file' && path.startsWith('/usr/lib/'))
    .map((file) => toTarItem({ ...file, path: file.path.slice(1), mtime: new Date(0) }, { uid: 0, gid: 0 }));
  const files = (await buffer(tarStream(items))).toString('base64');
  // Neither an account's name nor base64 can hold a quote.
  return `account='${user}' files='${files}'\n${guestScript('adopt.sh')}`;
}

/** A folder for cloud-init's NoCloud source. JSON is YAML, so nothing in it needs quoting by hand. */
async function writeSeed(script: string, parent: string): Promise<string> {
  const seed = join(parent, randomId());
  const config = { users: [], runcmd: [shell(script)] };
  await mkdir(seed);
  await writeFile(join(seed, 'meta-data'), JSON.stringify({ 'instance-id': 'gilt', 'local-hostname': 'gilt' }));
  await writeFile(join(seed, 'user-data'), `#cloud-config\n${JSON.stringify(config)}\n`);
  return seed;
}
