import { GiltError } from '../../host/errors.js';

const FROM = /^([ \t]*FROM[ \t]+(?:--\S+[ \t]+)*)(\S+)((?:[ \t]+AS[ \t]+(\S+))?[ \t\r]*)$/gim;
const ARG = /^[ \t]*ARG[ \t]+(.*)/gim;
const VARIABLE = /\$\{(\w+)(?::-([^}]*))?\}|\$(\w+)/g;

/** The images that a Dockerfile's stages start from. */
export function imagesIn(dockerfile: string): string[] {
  const names = new Set<string>();
  withImages(dockerfile, (name) => {
    names.add(name);
    return name;
  });
  return [...names];
}

/** The Dockerfile with each of those images replaced. */
export function withImages(dockerfile: string, replace: (name: string) => string): string {
  const head = dockerfile.slice(0, Math.max(dockerfile.search(FROM), 0));
  const defaults = new Map<string, string>();
  const expand = (text: string): string =>
    text.replace(VARIABLE, (all, braced, fallback, bare) => defaults.get(braced ?? bare) || fallback || all);
  for (const [, pairs = ''] of head.matchAll(ARG))
    for (const [, name = '', value = ''] of pairs.matchAll(/(\w+)=["']?([^\s"']*)/g)) defaults.set(name, expand(value));
  const stages = new Set(['scratch']);
  return dockerfile.replace(FROM, (line, before: string, written: string, after: string, stage?: string) => {
    const name = expand(written);
    if (name.includes('$'))
      throw new GiltError('bad-recipe', `The Dockerfile's FROM ${written} cannot be pinned`, {
        hint: 'Give each of its variables a default with ARG.',
      });
    const isImage = !stages.has(name.toLowerCase());
    if (stage) stages.add(stage.toLowerCase());
    return isImage ? before + replace(name) + after : line;
  });
}
