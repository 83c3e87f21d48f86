import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { join } from 'node:path';
import { describe, expect, inject, it, onTestFinished } from 'vitest';
import { signalInit } from '../support/faults.js';
import { scratch } from '../support/files.js';
import { lendHello } from '../support/lending.js';
import { openLoneStore } from '../support/system.js';

/** Docker, behind a socket that hangs up at one question about a container's state. */
async function unsteadyDocker() {
  let questionsLeft = Number.POSITIVE_INFINITY;
  const server = createServer({ allowHalfOpen: true }, (client) => {
    const engine = connect({ path: inject('docker').replace('unix://', ''), allowHalfOpen: true });
    client.on('data', (data) => {
      if (/^GET \S*\/containers\/gilt-\w+\/json/.test(data.toString('latin1')) && --questionsLeft === 0)
        client.destroy();
    });
    for (const [from, to] of [
      [client, engine],
      [engine, client],
    ]) {
      from.on('error', () => to.destroy()).pipe(to);
    }
    client.on('close', () => engine.destroy());
  });
  const path = join(scratch({}), 'docker.sock');
  await once(server.listen(path), 'listening');
  onTestFinished(() => void server.close());
  return { address: `unix://${path}`, hangUpAt: (question) => (questionsLeft = question) };
}

describe.each(['podman', 'docker'])('on %s', (engine) => {
  it('never lists a container as failed while it shuts down', async () => {
    const store = await openLoneStore(`shutdown ${engine}`, { engine });
    await lendHello(store, 'box');
    await using overlay = await store.gilt.overlays.start('box');
    const watch = async () => {
      const deadline = AbortSignal.timeout(60_000);
      let status = 'running';
      while (status === 'running' && !deadline.aborted) ({ status } = await overlay.info());
      return status;
    };
    // The moment between a container's end and its engine's tidying up is short, so look often.
    for (let round = 0; round < 4; round++) {
      const [seen] = await Promise.all([Promise.all([watch(), watch()]), signalInit(store, overlay, 'SIGTERM')]);
      expect(seen).toEqual(['stopped', 'stopped']);
      await overlay.reset();
    }
  });
});

it('does not prune an overlay that was shut down because its engine misses a question', async () => {
  const { address, hangUpAt } = await unsteadyDocker();
  const store = await openLoneStore('shutdown unsteady', { engine: 'docker', env: { DOCKER_HOST: address } });
  await lendHello(store, 'box');
  await using overlay = await store.gilt.overlays.start('box');
  await signalInit(store, overlay, 'SIGTERM');
  await expect.poll(async () => (await overlay.info()).status).toBe('stopped');
  const skipped = [];
  for (const question of [1, 2]) {
    hangUpAt(question);
    skipped.push(...(await store.gilt.prune()).skipped);
    hangUpAt(Number.POSITIVE_INFINITY);
    expect(await store.gilt.overlays.list()).toMatchObject([{ id: overlay.id, status: 'stopped' }]);
  }
  expect(skipped).toContainEqual(expect.stringContaining(`The overlay ${overlay.id}: Could not inspect`));
});
