import type { Entry } from '../../builders/layers/entries.js';
import { GiltError } from '../../host/errors.js';
import { type TarItem, toText } from '../../host/tar.js';

/** Of the extended attributes in a tar, mke2fs takes only this one. */
const TAKEN = 'security.capability';

/** A script for debugfs that sets the others, named `script`, and a file for each value. Empty when there are none. */
export function attributeFiles(entries: Entry[]): TarItem[] {
  const attributes = entries
    .toSorted((a, b) => (a.path < b.path ? -1 : 1))
    .flatMap(({ path, xattrs = {} }) =>
      Object.keys(xattrs)
        .filter((name) => name !== TAKEN)
        .sort()
        .map((name) => ({ path, name, value: xattrs[name] as string })),
    );
  const script = attributes.map(
    ({ path, name }, index) => `ea_set -f ${index} ${quoted(`/${path}`)} ${quoted(name)}\n`,
  );
  const item = (name: string, bytes: string): TarItem => ({ header: { name }, body: Buffer.from(bytes, 'latin1') });
  return attributes.length === 0
    ? []
    : [item('script', script.join('')), ...attributes.map(({ value }, index) => item(`${index}`, value))];
}

function quoted(bytes: string): string {
  if (!/[\r\n]/.test(bytes)) return `"${bytes.replaceAll('"', '""')}"`;
  throw new GiltError('unsupported', `A disk cannot be given extended attributes for ${JSON.stringify(toText(bytes))}`);
}
