import { utimesSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { contentOf } from '../../machine/files/host-files.js';
import { hashFile } from '../../registry/digest.js';
import { scratch } from '../support/files.js';

it('reads a cached file whose time another build moves, and refuses that for a file with no digest', async () => {
  const hostPath = join(scratch({ package: 'content' }), 'package');
  let time = 0;
  const read = async (digest) => {
    let text = '';
    for await (const chunk of contentOf({ size: 7, source: { hostPath, digest } })) {
      utimesSync(hostPath, ++time, time);
      text += chunk;
    }
    return text;
  };
  expect(await read((await hashFile(hostPath)).digest)).toBe('content');
  await expect(read(undefined)).rejects.toThrow('changed while gilt was using it');
  await expect(read(`sha256:${'0'.repeat(64)}`)).rejects.toThrow('changed while gilt was using it');
});
