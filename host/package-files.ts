import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';

const load = createRequire(import.meta.url);
const packageRoot = dirname(load.resolve('gilt/package.json'));

export const VERSION: string = load('gilt/package.json').version;

/** A file that ships with gilt. The path is the same from the sources and from `dist/`. */
export function packageFile(...segments: string[]): string {
  return join(packageRoot, ...segments);
}

/** The command line, as `scripts/bundle-cli.ts` bundles it. */
export const CLI_FILE: string = packageFile('dist/gilt.cjs');
