import { readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { gunzipSync, gzipSync } from 'node:zlib';
import type { Base, Build } from '../../builders/build.js';
import { type PinnedFile, pinFile } from '../../builders/pinned-file.js';
import { GiltError } from '../../host/errors.js';
import { publishFile, randomId } from '../../host/files.js';
import { formatSize, GiB } from '../../host/units.js';
import type { Recipe } from '../../recipes/recipe.js';
import { type HashedFile, hashFile } from '../../registry/digest.js';
import { type Config, FILES, MAC_SETTINGS, readConfig, saveConfig } from '../../registry/formats/lume.js';
import type { Resources } from '../../registry/settings.js';
import { LumeDriver } from './driver.js';
import { runLume } from './lume.js';
import { findRestoreImage, LATEST, type RestoreImage } from './restore-images.js';

/** A disk boots only with its own NVRAM, so one entry of the cache holds both. */
interface Installed {
  file: HashedFile;
  facts: { config: Config; packedNvram: string };
}

const MIN_DISK = 30 * GiB;
const INSTALL_TIMEOUT_MS = 3 * 3_600_000;

/** macOS as Lume installs it and sets it up. It is cached for every recipe with that restore image and size of disk. */
export async function installMacos(recipe: Recipe, build: Build): Promise<Base> {
  const resources = { ...MAC_SETTINGS.resources, ...recipe.resources };
  const { disk } = resources;
  if (disk < MIN_DISK)
    throw new GiltError('bad-recipe', `macOS needs a disk of ${formatSize(MIN_DISK)} or more, not ${formatSize(disk)}`);
  // Before a download of 15 GB or more.
  await build.drivers.get(LumeDriver).checkRoom();
  const from = recipe.from as RestoreImage;
  const { ipsw, sha256 } = await findRestoreImage(from, build);
  const source = await pinFile(ipsw, sha256, build);
  const installer = (/^latest$/i.test(from.ipsw) ? LATEST : '') + source.name;
  build.pins.setBase({ installer, digest: source.digest }, source.name);

  const inputs = { format: 'lume-1', ipsw: source.digest, disk };
  const { file, facts } = await build.cache.stepWithFacts('Install macOS', inputs, build, () =>
    create(source, resources, build),
  );
  const nvram = join(build.folder, randomId());
  await writeFile(nvram, gunzipSync(Buffer.from(facts.packedNvram, 'base64')));
  return {
    medium: 'bundle',
    files: [file],
    extras: { [FILES.config]: await saveConfig(facts.config, build.folder), [FILES.nvram]: await hashFile(nvram) },
    settings: { ...MAC_SETTINGS, resources },
  };
}

async function create(source: PinnedFile, { cpus, memory, disk }: Resources, build: Build): Promise<Installed> {
  const { host, folder, onProgress, signal } = build;
  // The cache names a download by its hash. Apple's installer is given the ending that it is known to take.
  const given = await source.path();
  const ipsw = given.endsWith('.ipsw') ? given : join(folder, 'restore.ipsw');
  if (ipsw !== given) await publishFile(given, ipsw);
  const name = `gilt-${randomId()}`;
  const sizes = ['--cpu', `${cpus}`, '--memory', `${memory}B`, '--disk-size', `${disk}B`];
  // Lume's presets are all the same, whatever version of macOS they are named after.
  const args = ['create', name, '--storage', folder, '--ipsw', ipsw, '--unattended', 'tahoe', ...sizes];
  await runLume(host, args, { onProgress, signal, timeoutMs: INSTALL_TIMEOUT_MS });
  const pathOf = (file: string): string => join(folder, name, file);
  return {
    file: await hashFile(pathOf(FILES.disk), signal),
    facts: {
      config: await readConfig(pathOf(FILES.config)),
      packedNvram: gzipSync(await readFile(pathOf(FILES.nvram))).toString('base64'),
    },
  };
}
