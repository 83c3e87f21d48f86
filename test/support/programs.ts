import { statSync } from 'node:fs';
import { execa } from 'execa';

export const run = async (cwd, script, ...args) => (await execa('sh', ['-ec', script, 'sh', ...args], { cwd })).stdout;
export const skopeo = async (...args) => (await execa('skopeo', ['--insecure-policy', ...args])).stdout;
export const allocated = (path) => statSync(path).blocks * 512;
