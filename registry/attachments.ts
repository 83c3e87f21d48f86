import type { Digest } from './digest.js';

export const ATTACHMENTS_TYPE = 'application/vnd.gilt.source.v1+json';

/** What travels with a golden and is no part of its digest. The store needs to know only which blobs it keeps. */
export interface Attachments {
  mediaType: typeof ATTACHMENTS_TYPE;
  version: 1;
  blobs: Digest[];
}

export function isAttachments(data: object): boolean {
  return 'mediaType' in data && data.mediaType === ATTACHMENTS_TYPE;
}

/** From the strongest to the weakest. docs/reproducibility.md says what each means. */
export const PROMISES = ['bit-identical', 'pinned-inputs', 'changed-by-hand'] as const;
export type GoldenPromise = (typeof PROMISES)[number];

export function weakestOf(...promises: GoldenPromise[]): GoldenPromise {
  return PROMISES.findLast((promise) => promises.includes(promise)) ?? 'bit-identical';
}
