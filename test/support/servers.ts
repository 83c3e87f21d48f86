import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { createReadStream, readFileSync, statSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { digestOf, hexOf } from '../../registry/digest.js';
import { scratch } from './files.js';

/** An HTTP server on loopback, closed after the test. */
export async function serve(handler) {
  const requests = [];
  const server = createServer((request, response) => {
    requests.push(request);
    handler(request, response);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => {
    server.closeAllConnections();
    server.close();
  });
  return { url: `http://127.0.0.1:${server.address().port}`, requests };
}

/** Serves the file that `find` gives for a path, or a 404. */
export function serveFiles(find) {
  return serve((request, response) => {
    const file = find(decodeURIComponent(request.url));
    const stats = file && statSync(file, { throwIfNoEntry: false });
    if (stats?.isFile()) createReadStream(file).pipe(response.writeHead(200, { 'content-length': stats.size }));
    else response.writeHead(404).end();
  });
}

/** The folder of an apt repository with the suite `stable`. A package is its control fields and its `files`. */
export function aptRepository(...packages) {
  const folder = scratch({ 'pool/.keep': '', 'dists/stable/main/binary-amd64/Packages': '' });
  const hashed = (path) => {
    const bytes = readFileSync(join(folder, path));
    return { sha256: hexOf(digestOf(bytes)), size: bytes.length };
  };
  const paragraphs = packages.map(({ files = {}, ...fields }) => {
    const all = { Architecture: 'all', Maintainer: 'gilt tests', Description: 'A stand-in', ...fields };
    const control = Object.entries(all)
      .map(([name, value]) => `${name}: ${value}\n`)
      .join('');
    const root = scratch({ 'DEBIAN/control': control, ...files });
    const path = `pool/${fields.Package}_${fields.Version.replace(/^\d+:/, '')}_all.deb`;
    execFileSync('chmod', ['-R', '755', root]);
    execFileSync('dpkg-deb', ['--root-owner-group', '--build', root, join(folder, path)]);
    return `${control}Filename: ${path}\nSize: ${hashed(path).size}\nSHA256: ${hashed(path).sha256}\n`;
  });
  const index = 'main/binary-amd64/Packages';
  writeFileSync(join(folder, 'dists/stable', index), paragraphs.join('\n'));
  const { sha256, size } = hashed(`dists/stable/${index}`);
  const release = `Suite: stable\nComponents: main\nArchitectures: amd64\nDate: ${new Date().toUTCString()}\n`;
  writeFileSync(join(folder, 'dists/stable/Release'), `${release}SHA256:\n ${sha256} ${size} ${index}\n`);
  return folder;
}
