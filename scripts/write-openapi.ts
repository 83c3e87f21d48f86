import { writeFile } from 'node:fs/promises';
import { packageFile } from '../host/package-files.js';
import { describeApi } from '../server/control/openapi.js';

await writeFile(packageFile('docs/openapi.json'), JSON.stringify(describeApi()));
