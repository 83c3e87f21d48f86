import { statSync } from 'node:fs';
import { execa } from 'execa';

export const run = async (cwd, script, ...args) => (await execa('sh', ['-ec', script, 'sh', ...args], { cwd })).stdout;
export const skopeo = async (...args) => (await execa('skopeo', ['--insecure-policy', ...args])).stdout;
export const allocated = (path) => statSync(path).blocks * 512;

/** npm's settings for a script that it runs would send an install to the checkout, so they are left out. */
export function npm(cwd, ...args) {
  const kept = Object.entries(process.env).filter(([name]) => !/^npm_(package|lifecycle|config_local)/.test(name));
  const quick = { npm_config_audit: 'false', npm_config_fund: 'false', npm_config_prefer_offline: 'true' };
  return execa('npm', args, { cwd, env: { ...Object.fromEntries(kept), ...quick }, extendEnv: false });
}
