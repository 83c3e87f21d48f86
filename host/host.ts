import { Paths } from './paths.js';

export type Architecture = 'amd64' | 'arm64';

export const HOST_ARCHITECTURE: Architecture = process.arch === 'arm64' ? 'arm64' : 'amd64';

/** This computer as one `Gilt` sees it. Nothing else reads `process.env`, so one process can open several stores. */
export interface Host {
  readonly env: NodeJS.ProcessEnv;
  readonly paths: Paths;
}

export function openHost(env: NodeJS.ProcessEnv): Host {
  return { env, paths: new Paths(env) };
}
