import { GiltError } from '../../host/errors.js';
import { type Digest, isDigest } from '../digest.js';

export const DOCKER_HUB = 'docker.io';

export interface Registry {
  /** With its port, if it has one. */
  host: string;
  /** It was written with `http://`. */
  isPlain: boolean;
}

export interface Reference extends Registry {
  repository: string;
  tag?: string;
  digest?: Digest;
}

const HOST = /^(?:[a-z0-9](?:[a-z0-9.-]*[a-z0-9])?|\[[0-9a-f:]+\])(?::\d{1,5})?$/;
const NAME_PART = /^[a-z0-9]+(?:(?:\.|__?|-+)[a-z0-9]+)*$/;
const MAX_LENGTH = 512;

/** As Docker reads it: `debian` is `docker.io/library/debian`. */
export function parseReference(text: string): Reference {
  const [, scheme, rest = ''] = /^(?:(https?|docker|oci):\/\/)?(.*)$/s.exec(text.trim()) ?? [];
  const [name = '', digest, ...more] = rest.split('@');
  // Whatever stands before an @ may be a password, so it is not repeated.
  if (more.length > 0 || (digest !== undefined && !isDigest(digest)))
    throw invalid('The reference', 'only sha256: and 64 hex digits may follow an @. For a password, use: gilt login');
  if (text.length > MAX_LENGTH) throw invalid('The reference', `it has more than ${MAX_LENGTH} characters`);
  const [, path = '', tag] = /^(.*?)(?::([^:/]*))?$/s.exec(name) ?? [];
  const parts = path.split('/');
  const hasHost = parts.length > 1 && (scheme?.startsWith('http') || /[.:]|^localhost$/i.test(parts[0] ?? ''));
  const { host } = parseRegistry(hasHost ? (parts.shift() as string) : DOCKER_HUB);
  if (!parts.every((part) => NAME_PART.test(part)))
    throw invalid(
      JSON.stringify(text),
      'a repository has lower-case letters and digits, with dots, dashes, underscores or slashes between',
    );
  if (tag !== undefined && !/^\w[\w.-]{0,127}$/.test(tag))
    throw invalid(JSON.stringify(text), 'a tag has up to 128 letters, digits, dots, dashes and underscores');
  const repository = host === DOCKER_HUB && parts.length === 1 ? `library/${parts[0]}` : parts.join('/');
  return { host, isPlain: scheme === 'http', repository, tag: tag ?? (digest ? undefined : 'latest'), digest };
}

export function parseRegistry(text: string): Registry {
  const host = hostOf(text);
  if (HOST.test(host) && URL.canParse(`https://${host}`)) return { host, isPlain: text.trim().startsWith('http://') };
  throw invalid(
    text.includes('@') ? 'The address' : JSON.stringify(text),
    'a registry is a host name with an optional port',
  );
}

/** The host in any of the spellings that Docker's config file has. */
export function hostOf(address: string): string {
  const [host = ''] = address
    .trim()
    .toLowerCase()
    .replace(/^https?:\/\//, '')
    .split('/');
  return /^(index|registry-1)\.docker\.io$/.test(host) ? DOCKER_HUB : host;
}

export function formatReference({ host, repository, tag, digest }: Reference): string {
  return `${host}/${repository}${tag ? `:${tag}` : ''}${digest ? `@${digest}` : ''}`;
}

function invalid(subject: string, rule: string): GiltError {
  return new GiltError('usage', `${subject} is not valid: ${rule}`, {
    hint: 'A reference looks like ghcr.io/team/office:1.',
  });
}
