import { stat } from 'node:fs/promises';
import { basename } from 'node:path';
import { type Digest, hashFile } from '../../registry/digest.js';
import { adoptDiskFile } from '../../registry/formats/flat-disk.js';
import { DEFAULT_SETTINGS } from '../../registry/settings.js';
import type { Base, Build } from '../build.js';
import { hashMismatch } from '../downloads.js';
import { isWebAddress } from '../packages/mirrors.js';
import type { StepCache } from '../step-cache.js';
import { pinDownload } from '../step-runner.js';

/** A disk from elsewhere, as a QCOW2 file that names no other. */
export async function importDisk({ disk, sha256 }: { disk: string; sha256?: Digest }, build: Build): Promise<Base> {
  const { cache, pins } = build;
  const isRemote = isWebAddress(disk);
  const digest = isRemote ? await pinDownload(disk, sha256, build) : await hashLocalDisk(disk, cache);
  if (sha256 && digest !== sha256) throw hashMismatch(disk, digest, sha256);
  pins.setBase({ disk: isRemote ? disk : basename(disk), digest }, `${disk} as it is now (${digest})`);

  const { file, facts } = await cache.stepWithFacts(
    'Import the disk',
    { format: 'disk-1', disk: digest },
    build,
    async () => {
      const packed = isRemote ? (await build.downloads.fetch(disk, digest, build)).path : disk;
      const { file: converted, size } = await adoptDiskFile(packed, disk, build);
      return { file: converted, facts: { size } };
    },
  );
  const resources = { ...DEFAULT_SETTINGS.resources, disk: facts.size };
  return {
    medium: 'disks',
    files: [file],
    settings: { ...DEFAULT_SETTINGS, user: 'user', resources },
    isForeign: true,
  };
}

/** A disk takes too long to hash for every look at whether its recipe has changed. */
export async function hashLocalDisk(path: string, cache: StepCache): Promise<Digest> {
  const { size, ctimeMs, ino } = await stat(path);
  return cache.choice({ path, size, ctimeMs, ino }, async () => (await hashFile(path)).digest);
}
