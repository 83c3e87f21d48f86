import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { randomId } from '../host/files.js';
import { HOST_ARCHITECTURE } from '../host/host.js';
import { runProgram } from '../host/programs.js';
import type { HashedFile } from '../registry/digest.js';
import type { Build } from './build.js';
import { readEntries } from './layers/entries.js';
import { normalise } from './layers/normalise.js';
import { writeLayer } from './layers/write.js';

/** The first layer of a Debian image. Without a `mirror`, mmdebstrap picks its own. */
export function bootstrapDebian(suite: string, mirror: string | undefined, build: Build): Promise<HashedFile> {
  const { epoch, host, folder, onProgress, signal } = build;
  const inputs = { format: 'debian-1', suite, mirror, epoch, arch: HOST_ARCHITECTURE };
  return build.cache.step(`Bootstrap Debian ${suite}`, inputs, build, async () => {
    const spool = join(folder, `${randomId()}.tar`);
    const args = ['--variant=minbase', '--format=tar', '--', suite, spool, ...(mirror ? [mirror] : [])];
    await runProgram('mmdebstrap', args, { env: { ...host.env, SOURCE_DATE_EPOCH: `${epoch}` }, onProgress, signal });
    const layer = await writeLayer(normalise(await readEntries(spool), epoch), join(folder, randomId()), signal);
    await rm(spool);
    return layer;
  });
}
