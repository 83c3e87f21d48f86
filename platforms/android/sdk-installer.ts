import { createHash } from 'node:crypto';
import { createReadStream } from 'node:fs';
import { mkdir, readFile, rename, rm } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import type { Build } from '../../builders/build.js';
import { hashMismatch } from '../../builders/downloads.js';
import { writeDocument } from '../../host/documents.js';
import { GiltError, unless } from '../../host/errors.js';
import { randomId } from '../../host/files.js';
import { inStep } from '../../host/progress.js';
import type { Digest } from '../../registry/digest.js';
import type { SdkPin } from '../../registry/golden.js';
import { findOffer, manifestUrl, type Offer } from './manifest.js';
import { findPackages, ORIGIN_FILE, ownPackages, revisionIn, type SdkPackage } from './sdk.js';
import { unzipPackage } from './unzip.js';

/** Finds or fetches the packages of Android's SDK that one build needs, and enters them in its lock. */
export class SdkInstaller {
  readonly #build: Build;
  readonly #accepted = new Set<string>();

  constructor(build: Build) {
    this.#build = build;
  }

  /** `needed` is what a golden's data belongs to, which no other revision can stand in for. */
  async obtain(path: string, needed?: SdkPin): Promise<SdkPackage> {
    const { host, pins } = this.#build;
    const wanted = needed ?? forThisHost(pins.sdk.get(path) ?? pins.locked?.sdk?.find((pin) => pin.path === path));
    if (!wanted) pins.requireFreedom(`the SDK's ${path}`);
    // An update looks past gilt's own copies, and the user's SDK is theirs to update.
    const present = (await findPackages(host, path)).find(({ revision, archive }) =>
      wanted ? revision === wanted.revision : pins.mode !== 'update' || !archive,
    );
    const found = present ?? (await this.#install(path, wanted, needed !== undefined));
    const { revision, archive = wanted?.archive } = found;
    if (archive && wanted?.archive && archive.sha256 !== wanted.archive.sha256)
      throw hashMismatch(archive.file, archive.sha256, wanted.archive.sha256);
    pins.sdk.set(path, { path, revision, archive });
    return { ...found, archive };
  }

  async #install(path: string, wanted: SdkPin | undefined, isNeeded: boolean): Promise<SdkPackage> {
    const build = this.#build;
    const url = manifestUrl(path, build.host.env);
    const offer = findOffer(await readFile((await build.downloads.fetch(url, undefined, build)).path, 'utf8'), path);
    // A manifest lists only the current revision. Older archives stay where they were, for those who know their names.
    const { revision } = wanted?.archive ? wanted : offer;
    if (wanted && !wanted.archive) {
      if (isNeeded && revision !== wanted.revision) {
        const message = `The base needs revision ${wanted.revision} of ${path}, and the SDK now offers ${revision}`;
        throw new GiltError('not-found', message, { hint: 'Point ANDROID_HOME at an SDK that has it.' });
      }
      if (!isNeeded) build.pins.requireFreedom(`the archive of ${path}, since it was made with an installed SDK`);
    }
    const folder = join(ownPackages(build.host, path), revision);
    const find = async (): Promise<SdkPackage | undefined> =>
      (await findPackages(build.host, path)).find((found) => found.folder === folder);
    if (!(await find())) {
      const { file = offer.file, sha256 } = wanted?.archive ?? {};
      if (file !== offer.file && !file.startsWith(archivePrefix(path)))
        throw new GiltError('mismatch', `${file} is not an archive of ${path}`);
      await this.#accept(offer.licence);
      await inStep(`Download ${path} ${revision}`, build, async () => {
        const fetched = await build.downloads.fetch(new URL(file, url).href, sha256, build);
        if (!sha256) await checkSha1(fetched.path, offer);
        await this.#unpack(fetched.path, { file, sha256: fetched.digest }, revision, folder);
      });
    }
    const installed = await find();
    if (installed) return installed;
    throw new GiltError('unsupported', `Revision ${revision} of ${path} is too old for gilt`);
  }

  async #accept({ name, text }: Offer['licence']): Promise<void> {
    if (!this.#accepted.has(name) && !(await this.#build.acceptLicence?.(name, text))) {
      throw new GiltError('denied', `The licence ${name} was not accepted, so gilt downloads nothing under it`, {
        hint: 'Accept it with --accept-licenses, or point ANDROID_HOME at an installed SDK.',
      });
    }
    this.#accepted.add(name);
  }

  async #unpack(
    zip: string,
    archive: { file: string; sha256: Digest },
    revision: string,
    folder: string,
  ): Promise<void> {
    const staged = join(this.#build.folder, randomId());
    await unzipPackage(zip, staged, this.#build.signal);
    const found = await revisionIn(staged);
    if (found !== revision)
      throw new GiltError('mismatch', `${archive.file} holds revision ${found ?? 'none'}, and not ${revision}`);
    const origin = { version: 1, archive };
    await writeDocument(join(staged, ORIGIN_FILE), origin);
    await mkdir(dirname(folder), { recursive: true });
    // Another build may have got there first.
    await unless(rename(staged, folder), 'ENOTEMPTY', 'EEXIST');
  }
}

/** How Google's names for a package's archives begin. A pin from elsewhere must not pass one package off as another. */
function archivePrefix(path: string): string {
  const [, platform, , abi] = path.split(';');
  return platform ? `${abi}${platform.replace('android', '')}_r` : `emulator-${process.platform}`;
}

/** A lock's entry serves every operating system, and an emulator's archive only one. */
function forThisHost(pin: SdkPin | undefined): SdkPin | undefined {
  const isForOther = pin?.path === 'emulator' && !pin.archive?.file.startsWith(archivePrefix(pin.path));
  return isForOther ? { ...pin, archive: undefined } : pin;
}

/** Google publishes no stronger hash. From then on the lock has gilt's own. */
async function checkSha1(path: string, { file, sha1 }: Offer): Promise<void> {
  const hash = createHash('sha1').setEncoding('hex');
  await pipeline(createReadStream(path), hash);
  const found: string = hash.read();
  if (found === sha1) return;
  await rm(path);
  throw new GiltError('mismatch', `${file} has the SHA-1 ${found}, and the SDK's manifest says ${sha1}`);
}
