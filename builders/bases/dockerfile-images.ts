const FROM = /^([ \t]*FROM[ \t]+(?:--\S+[ \t]+)*)(\S+)((?:[ \t]+AS[ \t]+(\S+))?[ \t\r]*)$/gim;
const ARG = /^[ \t]*ARG[ \t]+(\w+)=["']?([^\s"']*)/gim;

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
  const defaults = new Map(Array.from(head.matchAll(ARG), ([, name, value]) => [name, value]));
  const stages = new Set(['scratch']);
  return dockerfile.replace(FROM, (line, before: string, written: string, after: string, stage?: string) => {
    const name = written.replace(/\$\{(\w+)\}|\$(\w+)/g, (all, braced, bare) => defaults.get(braced ?? bare) ?? all);
    const isImage = !stages.has(name.toLowerCase()) && !name.includes('$');
    if (stage) stages.add(stage.toLowerCase());
    return isImage ? before + replace(name) + after : line;
  });
}
