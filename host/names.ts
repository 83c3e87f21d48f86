import { GiltError } from './errors.js';

/** Names become file names and command arguments, so they hold no slash and start with no dot or dash. */
export const NAME_PATTERN: RegExp = /^[A-Za-z0-9][A-Za-z0-9._-]{0,99}$/;
export const NAME_RULE = 'up to 100 letters, digits, dots, dashes and underscores, starting with a letter or digit';

export function checkName(kind: string, name: string): string {
  if (NAME_PATTERN.test(name)) return name;
  throw new GiltError('usage', `${JSON.stringify(name)} is not a valid ${kind}`, { hint: `Use ${NAME_RULE}.` });
}
