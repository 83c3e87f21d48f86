// The fixture was written by gilt 0.1.0. Never write it again: add another beside it for a new format.

import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { packageFile } from '../../host/package-files.js';
import { provenanceOf } from '../../images/provenance.js';
import { readLock } from '../../recipes/lock.js';
import { emptyStore } from '../support/registry.js';

const DIGESTS = {
  disk: 'sha256:92e8b7768ced08a9b98fe161cb46ee03db2ac4d176be9b608ea179f7692d726e',
  notes: 'sha256:eef43edae87b8708011fad23009fcd4ab203d723f04f037cd5be5d8e649bc4ed',
  earlierNotes: 'sha256:4a412315fbd46f50992b16f1d71d85fc09f16b822ee9b98861084268948841a2',
};

function openFixture() {
  const store = emptyStore();
  execFileSync('tar', ['-xf', packageFile('test/fixtures/store-1.tar.gz'), '-C', store.folder]);
  return store;
}

it('opens a store of format 1 whole, and changes it without loss', async () => {
  const { images, context } = openFixture();
  expect(await images.list()).toMatchObject({
    disk: { digest: DIGESTS.disk, platform: 'linux-qemu', config: { memory: '2G', cpus: '2', disk: '1G' } },
    notes: { digest: DIGESTS.notes, platform: 'linux-docker', description: 'A container golden with no programs' },
    twin: { digest: DIGESTS.disk, parent: 'disk' },
  });
  expect(await images.info('disk')).toMatchObject({ hardware: { firmware: 'bios' }, display: { width: 1024 } });
  expect(await provenanceOf(context.store, 'notes')).toMatchObject({
    recipe: { name: 'notes' },
    lock: { epoch: 1735689600 },
  });

  await images.delete('disk');
  expect(await images.rollback('notes')).toMatchObject({ digest: DIGESTS.earlierNotes });
  for (const digest of Object.values(DIGESTS)) expect(await images.verify(digest)).toMatchObject({ ok: true });
});

it('reads its lock file, and its images in the form that a push gives them', async () => {
  const exported = join(openFixture().folder, 'exported');
  expect(await readLock(join(exported, 'notes.lock.json'))).toMatchObject({ 'linux-docker/amd64': { gilt: '0.1.0' } });
  const { images } = emptyStore();
  for (const name of ['disk', 'notes']) {
    expect(await images.import(join(exported, `${name}.tar`))).toEqual({ name, digest: DIGESTS[name] });
    expect(await images.verify(name)).toMatchObject({ ok: true });
  }
});
