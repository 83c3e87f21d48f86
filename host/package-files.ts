import { statSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';

const load = createRequire(import.meta.url);
const packageRoot = dirname(load.resolve('gilt/package.json'));

export const VERSION: string = load('gilt/package.json').version;

/** A file that ships with gilt. The path is the same from the sources and from `dist/`. */
export function packageFile(...segments: string[]): string {
  return join(packageRoot, ...segments);
}

/** noVNC exports none of its files but one. */
export function novncFile(path = '.'): string {
  return join(dirname(load.resolve('@novnc/novnc')), '..', path);
}

/** The default export of one of noVNC's tables of keys. */
export function novncTable<T>(name: string): T {
  return load(novncFile(`core/input/${name}.js`)).default;
}

/** The command line, as `scripts/bundle-cli.ts` bundles it. */
export const CLI_FILE: string = packageFile('dist/gilt.cjs');

/** When this copy of gilt was installed or built. Nothing while another version is being put in its place. */
export function installedAt(): number | undefined {
  const stats = statSync(CLI_FILE, { throwIfNoEntry: false });
  // npm gives the files of every package one fixed time.
  return stats && Math.max(stats.mtimeMs, stats.birthtimeMs || stats.ctimeMs);
}
