import { XMLParser } from 'fast-xml-parser';
import { z } from 'zod';
import { GiltError, messageOf } from '../../host/errors.js';
import { HOST_ARCHITECTURE } from '../../host/host.js';
import { archiveNameSchema } from '../../registry/formats/avd.js';
import { compareRevisions, shortRevision } from './sdk.js';

/** The current stable revision of a package, for this host. */
export interface Offer {
  revision: string;
  file: string;
  sha1: string;
  licence: { name: string; text: string };
}

const GOOGLE = 'https://dl.google.com/android/repository/';
const STABLE = 'channel-0';
const HOST = {
  os: process.platform === 'darwin' ? 'macosx' : 'linux',
  arch: HOST_ARCHITECTURE === 'arm64' ? 'aarch64' : 'x64',
};

const parser = new XMLParser({
  attributeNamePrefix: '',
  ignoreAttributes: (name) => !['id', 'path', 'ref'].includes(name),
  ignoreDeclaration: true,
  ignorePiTags: true,
  parseTagValue: false,
  isArray: (name) => ['license', 'remotePackage', 'archive', 'checksum'].includes(name),
});

const manifestSchema = z.object({
  license: z.array(z.object({ id: z.string(), '#text': z.string() })),
  remotePackage: z.array(z.looseObject({ path: z.string() })),
});
const number = z.string().regex(/^\d+$/);
const packageSchema = z.object({
  revision: z.object({ major: number, minor: number.default('0'), micro: number.default('0') }),
  'uses-license': z.object({ ref: z.string() }),
  channelRef: z.object({ ref: z.string() }).default({ ref: STABLE }),
  archives: z.object({
    archive: z.array(
      z.object({
        complete: z.object({ url: z.string(), checksum: z.array(z.string()) }),
        'host-os': z.string().optional(),
        'host-arch': z.string().optional(),
      }),
    ),
  }),
});

/** Archives lie beside their manifest. The second variable is the one that sdkmanager takes a mirror from. */
export function manifestUrl(path: string, env: NodeJS.ProcessEnv): string {
  const base = (env.GILT_ANDROID_MIRROR || env.SDK_TEST_BASE_URL || GOOGLE).replace(/\/*$/, '/');
  if (!/^https?:\/\//.test(base) || !URL.canParse(base))
    throw new GiltError(
      'usage',
      `The mirror of Android's SDK must be an http or https URL, not ${JSON.stringify(base)}`,
    );
  const [, , variant] = path.split(';');
  return (
    base + (variant ? `sys-img/${variant === 'default' ? 'android' : variant}/sys-img2-3.xml` : 'repository2-3.xml')
  );
}

export function findOffer(xml: string, path: string): Offer {
  let offers: Offer[];
  try {
    offers = offersIn(xml, path);
  } catch (cause) {
    const reason = cause instanceof z.ZodError ? z.prettifyError(cause) : messageOf(cause);
    throw new GiltError('download-failed', `The SDK's manifest for ${path} cannot be read`, { output: reason, cause });
  }
  const [newest] = offers.sort((a, b) => compareRevisions(b.revision, a.revision));
  if (newest) return newest;
  throw new GiltError('not-found', `The SDK's manifest has no stable ${path} for ${HOST.os} on ${HOST.arch}`);
}

function offersIn(xml: string, path: string): Offer[] {
  const { license, remotePackage } = manifestSchema.parse(Object.values(parser.parse(xml, true))[0]);
  const entries = remotePackage.filter((entry) => entry.path === path).map((entry) => packageSchema.parse(entry));
  return entries.flatMap(({ revision: { major, minor, micro }, channelRef, archives, 'uses-license': { ref } }) => {
    const archive = archives.archive.find(
      ({ 'host-os': os = HOST.os, 'host-arch': arch = HOST.arch }) => os === HOST.os && arch === HOST.arch,
    );
    if (!archive || channelRef.ref !== STABLE) return [];
    const text = license.find(({ id }) => id === ref)?.['#text'];
    const sha1 = archive.complete.checksum.find((sum) => /^[0-9a-f]{40}$/.test(sum));
    if (!text || !sha1) throw new Error(`It lacks ${text ? 'a SHA-1' : `the licence ${ref}`}`);
    const file = archiveNameSchema.parse(archive.complete.url);
    return { revision: shortRevision(`${major}.${minor}.${micro}`), file, sha1, licence: { name: ref, text } };
  });
}
