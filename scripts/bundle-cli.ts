// Makes dist/gilt.cjs, and in dist/parts/ the code that only some commands load. Node takes longer over hundreds of
// modules, or over one file with all of them, than a short command takes to do its work.
import { mkdir, rm, writeFile } from 'node:fs/promises';
import { build, transform } from 'esbuild';
import { packageFile } from '../host/package-files.js';

const PARTS = packageFile('dist/parts');
const TARGET = 'node20.20';

const { outputFiles } = await build({
  entryPoints: { gilt: packageFile('dist/cli/main.js') },
  absWorkingDir: packageFile(),
  outdir: packageFile('dist'),
  chunkNames: 'parts/[name]-[hash]',
  outExtension: { '.js': '.cjs' },
  bundle: true,
  splitting: true,
  format: 'esm',
  platform: 'node',
  target: TARGET,
  packages: 'external',
  write: false,
});

await rm(PARTS, { recursive: true, force: true });
await mkdir(PARTS);
// esbuild splits only ES modules, and Node loads CommonJS sooner.
for (const { path, text } of outputFiles) {
  const { code } = await transform(text, {
    format: 'cjs',
    platform: 'node',
    target: TARGET,
    // By this extension, default imports keep the meaning that Node gives them.
    sourcefile: 'part.mjs',
    supported: { 'dynamic-import': false },
    define: { 'import.meta.url': '__filename' },
  });
  await writeFile(path, code, { mode: code.startsWith('#!') ? 0o755 : 0o644 });
}
