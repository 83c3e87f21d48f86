import type { Base, Build } from '../../builders/build.js';
import { pinFile } from '../../builders/pinned-file.js';
import type { Digest } from '../../registry/digest.js';
import { convertDiskFile } from '../../registry/formats/flat-disk.js';
import type { Settings } from '../../registry/settings.js';

/** A disk from elsewhere, as a QCOW2 file that names no other. `usual` stands in for what a disk does not say. */
export async function importDisk(
  { disk, sha256 }: { disk: string; sha256?: Digest },
  usual: Settings,
  build: Build,
): Promise<Base> {
  const { cache, pins } = build;
  const { name, digest, path } = await pinFile(disk, sha256, build);
  pins.setBase({ disk: name, digest }, `${disk} as it is now (${digest})`);

  const { file, facts } = await cache.stepWithFacts(
    'Import the disk',
    { format: 'disk-1', disk: digest },
    build,
    async () => {
      const { file: converted, size } = await convertDiskFile(await path(), disk, build);
      return { file: converted, facts: { size } };
    },
  );
  const resources = { ...usual.resources, disk: facts.size };
  return {
    medium: 'disks',
    files: [file],
    settings: { ...usual, user: 'user', resources },
    isForeign: true,
  };
}
