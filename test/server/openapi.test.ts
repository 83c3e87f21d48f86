import { readFileSync } from 'node:fs';
import { expect, it } from 'vitest';
import { packageFile } from '../../host/package-files.js';
import { describeApi } from '../../server/control/openapi.js';

it('has docs/openapi.json as the routes give it; `npm run openapi` writes it', () => {
  expect(JSON.parse(readFileSync(packageFile('docs/openapi.json'), 'utf8'))).toEqual(describeApi());
});
