import { checkVersion, damaged, parseJson } from '../host/files.js';
import type { Architecture } from '../host/host.js';
import { canonicalJson, type Digest, isDigest } from './digest.js';
import { DEFAULT_HARDWARE, type PlatformName, type Settings } from './settings.js';

const FORMAT_VERSION = 1;
const LABEL = 'gilt.golden';

/** The program that a container golden starts with. */
export const INIT_PATH = '/usr/lib/gilt/init';

export interface GoldenContent {
  platform: PlatformName;
  arch: Architecture;
  settings: Settings;
  /** What `files` holds: uncompressed OCI layers, or a QCOW2 backing chain. */
  medium: 'layers' | 'disks';
  /** From the base upwards. */
  files: Digest[];
}

export interface Golden extends GoldenContent {
  digest: Digest;
}

interface GiltPart extends Settings {
  version: typeof FORMAT_VERSION;
  platform: PlatformName;
}

interface DiskDocument extends GiltPart {
  arch: Architecture;
  control: 'gilt-agent-1';
  disks: Digest[];
}

interface OciConfig {
  architecture: Architecture;
  os: 'linux';
  config: { Entrypoint: string[]; Env: string[]; Labels?: Record<string, string> };
  rootfs: { type: 'layers'; diff_ids: Digest[] };
}

/** The document whose digest is the golden's identity. */
export function encodeGolden({ platform, arch, settings, medium, files }: GoldenContent): string {
  const part: GiltPart = { version: FORMAT_VERSION, platform, ...settings };
  if (medium === 'disks') {
    const { hardware = DEFAULT_HARDWARE } = settings;
    return canonicalJson({ ...part, arch, hardware, control: 'gilt-agent-1', disks: files } satisfies DiskDocument);
  }
  return canonicalJson({
    architecture: arch,
    os: 'linux',
    config: { Entrypoint: [INIT_PATH], Env: envList(settings.env), Labels: { [LABEL]: canonicalJson(part) } },
    rootfs: { type: 'layers', diff_ids: files },
  } satisfies OciConfig);
}

export function decodeGolden(digest: Digest, text: string): Golden {
  const source = `The golden ${digest}`;
  const document = parseJson<DiskDocument | OciConfig>(text, source);
  const [part, arch, medium, files] =
    'rootfs' in document
      ? ([
          parseJson<GiltPart>(document.config.Labels?.[LABEL] ?? '{}', source),
          document.architecture,
          'layers',
          document.rootfs.diff_ids,
        ] as const)
      : ([document, document.arch, 'disks', document.disks] as const);
  const { platform, user, env, services, ports, resources, display, hardware, ready, warm } = checkVersion(
    part,
    FORMAT_VERSION,
    source,
  );
  if (!files.every(isDigest)) throw damaged(source, 'it lists a file by something other than its digest');
  return {
    digest,
    platform,
    arch,
    medium,
    files,
    settings: { user, env, services, ports, resources, display, hardware, ready, warm },
  };
}

export function envList(env: Record<string, string>): string[] {
  return Object.entries(env)
    .map(([name, value]) => `${name}=${value}`)
    .sort();
}
