import { basename, dirname, extname } from 'node:path';
import { z } from 'zod';
import { NAME_PATTERN, NAME_RULE } from '../host/names.js';
import { type Display, PLATFORM_NAMES, RESOURCE_LIMITS } from '../registry/settings.js';
import { quote } from './mistakes.js';
import type { Recipe } from './recipe.js';
import { Blank, dictionary, isMapping, listOf, mapping, oneOrMany, optional, scalar } from './shapes.js';
import { stepSchema } from './steps.js';
import * as values from './values.js';

/** What one file says, before it is merged with others. */
export type Fragment = Partial<Omit<Recipe, 'name' | 'platform' | 'from'>>;
export type OwnRecipe = Fragment & Partial<Pick<Recipe, 'name' | 'platform'>> & Pick<Recipe, 'from'>;

type FragmentShape = { [Key in keyof Required<Fragment>]: z.ZodOptional<z.ZodType<Fragment[Key]>> };

export const includeEntry: z.ZodType<string> = scalar("a fragment's name or path", (text) => text.trim() || undefined);

const vars = dictionary(/^[A-Za-z_][\w-]*$/, 'a name of letters, digits, dashes and underscores', values.literal);

/** Includes and variables are acted on before the schema runs, and only checked by it. */
const DIRECTIVES = { include: optional(oneOrMany(includeEntry)), vars: optional(vars) };

const base = mapping(
  {
    debian: values.matching(/^[a-z][a-z-]*$/, 'a Debian suite in lower case, such as trixie').optional(),
    image: scalar("a golden's name or sha256: and 64 hex digits", (text) =>
      NAME_PATTERN.test(text.trim()) || /^sha256:[0-9a-f]{64}$/.test(text.trim()) ? text.trim() : undefined,
    ).optional(),
  },
  { oneOf: ['debian', 'image'] },
).transform(({ debian, image }): Recipe['from'] => (image ? { image } : { debian: debian as string }));

const resources = mapping({
  memory: optional(values.size(RESOURCE_LIMITS.memory)),
  cpus: optional(values.wholeNumber(RESOURCE_LIMITS.cpus)),
  disk: optional(values.size(RESOURCE_LIMITS.disk)),
});

// A bare `display:` still asks for a display, as it does when its fields are commented out.
const display = z.preprocess(
  (input) => (input instanceof Blank && input.text === '' ? {} : input),
  optional(
    mapping({ size: optional(values.screenSize), depth: optional(values.depth) }).transform(
      ({ size, depth }): Partial<Display> => ({ ...size, depth }),
    ),
  ),
);

export function recipeSchema(
  path: string,
  { platformGiven, nameGiven }: Record<'platformGiven' | 'nameGiven', boolean>,
): z.ZodType<OwnRecipe> {
  const identity = { name: optional(values.name), platform: optional(values.platform), from: base };
  return mapping(
    { ...identity, ...DIRECTIVES, ...fragmentShape(path) },
    {
      missing: {
        from: 'a recipe needs "debian: SUITE" or "image: NAME" here; a file without it is a fragment, for "include"',
      },
      check({ name, platform, from }, complain) {
        if (isUnset(platform) && !platformGiven && isMapping(from) && 'debian' in from && !('image' in from)) {
          complain('platform', `a recipe that starts from Debian needs one of ${PLATFORM_NAMES.join(', ')}`);
        }
        if (isUnset(name) && !nameGiven && !NAME_PATTERN.test(defaultName(path))) {
          complain('name', `the file's name, ${quote(defaultName(path))}, will not do; set one of ${NAME_RULE}`);
        }
      },
    },
  );
}

export function fragmentSchema(path: string): z.ZodType<Fragment> {
  const refusal = 'only a recipe has this key, not an included fragment';
  return mapping(
    { ...DIRECTIVES, ...fragmentShape(path) },
    { refused: new Map(['name', 'platform', 'from'].map((key) => [key, refusal])) },
  );
}

export function defaultName(path: string): string {
  return basename(path, extname(path));
}

function fragmentShape(path: string): FragmentShape {
  return {
    description: optional(values.oneLine),
    user: optional(values.account),
    resources: optional(resources),
    display: display.optional(),
    ports: optional(oneOrMany(values.wholeNumber({ min: 1, max: 65_535 }))),
    steps: optional(listOf('a list of steps, each starting with "- "', stepSchema(dirname(path)))),
    ready: optional(values.command),
    warm: optional(oneOrMany(values.command)),
    test: optional(oneOrMany(values.command)),
  };
}

function isUnset(value: unknown): boolean {
  return value === undefined || value instanceof Blank;
}
