import { existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { readMachineRecord } from '../../machine/driver.js';
import { openContext } from '../../overlays/context.js';
import { OverlayRecords } from '../../overlays/records.js';
import { ContainerDriver } from '../../platforms/container/driver.js';
import { sh } from './system.js';

export const contextOf = ({ env }) => openContext({ ...process.env, ...env });

export async function expectAllSound({ gilt }) {
  const byDigest = new Map(Object.entries(await gilt.images.list()).map(([name, { digest }]) => [digest, name]));
  for (const name of byDigest.values()) expect(await gilt.images.verify(name), name).toMatchObject({ ok: true });
}

export function expectClearFailure({ exitCode, stderr }, message) {
  expect(exitCode, stderr).toBeGreaterThan(0);
  expect(stderr, stderr).toMatch(message);
  expect(stderr).not.toMatch(/^\s+at /m);
}

/** The files of work that is under way, or that never ended. */
export function unfinishedFiles({ paths }) {
  const inside = (folder) => (existsSync(folder) ? readdirSync(folder).map((name) => join(folder, name)) : []);
  return [
    ...['staging', 'trash', 'leases', 'partial', 'overlays'].flatMap((name) => inside(join(paths.data, name))),
    ...inside(join(paths.data, 'blobs/sha256')).filter((file) => !/\/[0-9a-f]{64}$/.test(file)),
    ...inside(paths.state).filter((file) => /\.json\.\d+$/.test(file)),
  ];
}

export async function machineOf({ paths }, id) {
  const records = new OverlayRecords(paths);
  const folder = records.machineFolder(await records.read(id));
  return { folder, ...(await readMachineRecord(folder)) };
}

/** Signals a container's first process, once that has set its handlers and no longer ignores it. */
export async function signalInit(store, overlay, signal) {
  await sh(overlay, 'until [ -p /run/gilt-idle ]; do sleep 0.05; done');
  const name = `gilt-${(await machineOf(store, overlay.id)).id}`;
  await askEngine(store, (docker) => docker.getContainer(name).kill({ signal }));
}

/** Calls the store's engine as another program of the user's would. */
export async function askEngine(store, work) {
  return (await contextOf(store).drivers.get(ContainerDriver).engine()).request('answer a test', work);
}
