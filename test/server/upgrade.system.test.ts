import { join } from 'node:path';
import { execa } from 'execa';
import { expect, it } from 'vitest';
import { packageFile } from '../../host/package-files.js';
import { scratch } from '../support/files.js';
import { freePort, must, send, startControlApi } from '../support/http.js';
import { lendHello } from '../support/lending.js';
import { run } from '../support/programs.js';
import { jsonOf, openStore } from '../support/system.js';

it('hands running overlays and the control API to a version that is installed in its place', async () => {
  const store = await openStore({ name: 'upgrade in place' });
  await lendHello(store, 'box');
  const folder = scratch();
  // As in any two versions, the parts have other names.
  const install = (version) =>
    run(
      folder,
      `
      rm -rf dist; mkdir dist; cp -r "$1/dist/parts" dist/parts$2
      for name in guest machine web node_modules; do ln -sfn "$1/$name" $name; done
      sed 's/"version": "[^"]*"/"version": "'$2'"/' "$1/package.json" >package.json
      sed 's|\\./parts/|./parts'$2'/|g' "$1/dist/gilt.cjs" >dist/gilt.cjs`,
      packageFile(),
      version,
    );
  await install('1');
  const installed = {
    cli: (args) => execa(process.execPath, [join(folder, 'dist/gilt.cjs'), ...args], { env: store.env, reject: false }),
  };
  const { id } = await jsonOf(installed, ['overlay', 'start', 'box', '--network', 'none']);
  const { api_url } = await jsonOf(installed, ['overlay', 'open', id, '--api-port', `${await freePort()}`]);
  const { call } = await startControlApi(installed);
  await must(api_url, 'write_text', { path: 'work', content: 'mine' });

  await install('2');
  await expect.poll(() => send(api_url, 'version').catch(String)).toMatchObject({ package: 'gilt 2' });
  expect(await must(api_url, 'read_text', { path: 'work' })).toEqual({ content: 'mine' });
  await expect
    .poll(() => call('POST', `overlays/${id}/reset`, { keep: true }).catch(String))
    .toMatchObject({ status: 200 });
  await store.gilt.overlays.removeAll();
});
