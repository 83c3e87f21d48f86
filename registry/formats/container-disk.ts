import { createReadStream } from 'node:fs';
import { stat } from 'node:fs/promises';
import { join } from 'node:path';
import { randomId } from '../../host/files.js';
import { readTar, tarStream } from '../../host/tar.js';
import { canonicalJson, type Digest, digestOf, type HashedFile } from '../digest.js';
import { encodeGolden } from '../golden.js';
import { type Manifest, OCI } from '../oci.js';
import type { Sender } from '../transfer/sender.js';
import { saveSparse } from '../transfer/sparse.js';
import { type DiskTools, flatDisk, imageOfDisk } from './flat-disk.js';
import { readForeignGolden } from './foreign-checks.js';
import type { PortableImage } from './portable.js';

/** Holds the golden's document, so that gilt knows how to run the disk again. */
const LABEL = 'gilt.disk';
/** KubeVirt reads the disk as this user. */
const QEMU_USER = { uid: 107, gid: 107, mtime: new Date(0) };

/** KubeVirt's format: an image whose only file is a flat disk under /disk. */
export async function sendContainerDisk(sender: Sender, portable: PortableImage): Promise<Manifest> {
  const disk = await flatDisk(portable, sender.parts);
  const { size } = await stat(disk.path);
  const read = (): AsyncIterable<Buffer> =>
    tarStream([
      { header: { ...QEMU_USER, name: 'disk/', type: 'directory', mode: 0o555 } },
      {
        header: { ...QEMU_USER, name: 'disk/disk.img', mode: 0o444, size },
        body: () => createReadStream(disk.path, { highWaterMark: 1 << 20 }),
      },
    ]);
  const piece = {
    file: digestOf(`container-disk ${disk.digest}`),
    offset: 0,
    length: size,
    codec: 'gzip',
    read,
    hashesContent: true,
  } as const;
  const sent = await sender.sendPieces([piece]);
  const config = canonicalJson({
    architecture: portable.golden.arch,
    os: 'linux',
    config: { Labels: { [LABEL]: encodeGolden({ ...portable.golden, files: [disk.digest], extras: undefined }) } },
    rootfs: { type: 'layers', diff_ids: sent.map(({ content }) => content as Digest) },
  });
  return {
    config: await sender.sendBytes(OCI.config, Buffer.from(config)),
    layers: sent.map(({ digest, size }) => ({ mediaType: `${OCI.layer}+gzip`, digest, size })),
  };
}

/** The VM in an image that is a containerDisk, or nothing for any other image. */
export async function openContainerDisk(image: PortableImage, tools: DiskTools): Promise<PortableImage | undefined> {
  const path = await extractOnlyDisk(image.files, tools.folder);
  if (!path) return undefined;
  const label: unknown = JSON.parse(image.document.toString()).config?.Labels?.[LABEL];
  const known = typeof label === 'string' ? readForeignGolden(Buffer.from(label)) : undefined;
  return imageOfDisk(path, 'of the containerDisk', tools, { ...(known ?? { arch: image.golden.arch }), isOurs: true });
}

async function extractOnlyDisk(layers: HashedFile[], folder: string): Promise<string | undefined> {
  const other = new Error('It holds something else');
  let disk: string | undefined;
  try {
    for (const layer of layers) {
      await readTar(createReadStream(layer.path, { highWaterMark: 1 << 20 }), async ({ name, type }, body) => {
        // A builder may leave the folders that it mounted things on.
        if (type === 'directory') return;
        if (disk || type !== 'file' || !/^(\.?\/)?disk\/[^/]+$/.test(name)) throw other;
        disk = join(folder, randomId());
        await saveSparse(disk, body);
      });
    }
    return disk;
  } catch (error) {
    if (error === other) return undefined;
    throw error;
  }
}
