import { mkdir } from 'node:fs/promises';
import { join } from 'node:path';
import { execa } from 'execa';
import { inject } from 'vitest';
import { packageFile } from '../../host/package-files.js';
import { npm } from './programs.js';

/** Builds a commit of this repository with the dependencies that it locked, and returns its command's file. */
export async function buildCommit(commit) {
  const git = (...args) => execa('git', ['-C', packageFile(), ...args]);
  await git('cat-file', '-e', `${commit}^{commit}`).catch((cause) => {
    throw new Error(`This checkout's history lacks ${commit}. In a shallow clone, run: git fetch --unshallow`, {
      cause,
    });
  });
  const folder = join(inject('root'), `gilt-${commit}`);
  await mkdir(folder);
  await git('archive', '--output', `${folder}.tar`, commit);
  await execa('tar', ['-xf', `${folder}.tar`, '-C', folder]);
  await npm(folder, 'ci', '--include=dev', '--ignore-scripts');
  await npm(folder, 'run', 'build');
  return join(folder, 'dist/gilt.cjs');
}
