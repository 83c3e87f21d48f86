import { basename, posix } from 'node:path';
import type { z } from 'zod';
import type { Step, StepAction } from './recipe.js';
import { Blank, dictionary, mapping, optional } from './shapes.js';
import * as values from './values.js';

const MAX_SUMMARY_LENGTH = 60;

/** One step of a file that is in `folder`. */
export function stepSchema(folder: string): z.ZodType<Step> {
  const actions = actionSchemas(folder);
  const kinds = Object.keys(actions) as StepAction['kind'][];
  const shape = {
    ...actions,
    name: optional(values.oneLine),
    user: optional(values.account),
    timeout: optional(values.timeout),
  };
  return mapping(shape, {
    oneOf: kinds,
    check(fields, complain) {
      const ownerless = ['packages', 'env'].find((kind) => kind in fields);
      if (ownerless && 'user' in fields && !(fields.user instanceof Blank)) {
        complain('user', `means nothing beside "${ownerless}", which applies to the whole image`);
      }
    },
  }).transform((fields): Step => {
    const action = kinds.map((kind) => fields[kind]).find(Boolean) as StepAction;
    return {
      name: fields.name || summarise(action),
      ...(fields.user && { user: fields.user }),
      ...(fields.timeout && { timeoutMs: fields.timeout }),
      ...action,
    };
  });
}

function actionSchemas(folder: string): Record<StepAction['kind'], z.ZodOptional<z.ZodType<StepAction>>> {
  const mode = optional(values.mode);
  const env = dictionary(
    /^[A-Za-z_]\w*$/,
    'a name of letters, digits and underscores that starts with no digit',
    values.literal,
  );
  return {
    packages: action(values.packages, (packages) => ({ kind: 'packages', packages })),
    run: action(values.command, (script) => ({ kind: 'run', script })),
    write: action(mapping({ path: values.guestFile, content: values.literal, mode }), ({ path, content, mode }) => ({
      kind: 'write',
      path,
      content,
      ...(mode !== undefined && { mode }),
    })),
    copy: action(mapping({ from: values.hostPath(folder), to: values.guestPath, mode }), ({ from, to, mode }) => ({
      kind: 'copy',
      from,
      to: to.endsWith('/') ? posix.join(to, basename(from)) : to,
      ...(mode !== undefined && { mode }),
    })),
    env: action(env, (variables) => ({ kind: 'env', variables })),
    service: action(mapping({ name: values.name, command: values.command }), ({ name, command }) => ({
      kind: 'service',
      service: name,
      command,
    })),
  };
}

function action<T>(schema: z.ZodType<T>, build: (value: T) => StepAction): z.ZodOptional<z.ZodType<StepAction>> {
  return schema.transform(build).optional();
}

function summarise(action: StepAction): string {
  const subject = subjectOf(action);
  const head = [...subject].slice(0, MAX_SUMMARY_LENGTH).join('');
  if (head === subject) return `${action.kind}: ${subject}`;
  return `${action.kind}: ${head.includes(' ') ? head.replace(/ +\S*$/, ' ') : head}…`;
}

function subjectOf(action: StepAction): string {
  switch (action.kind) {
    case 'packages':
      return action.packages.join(', ');
    case 'run':
      return firstCommand(action.script);
    case 'write':
      return action.path;
    case 'copy':
      return action.to;
    case 'env':
      return Object.keys(action.variables).join(', ');
    case 'service':
      return action.service;
  }
}

function firstCommand(script: string): string {
  const lines = script.split('\n').map((line) => line.replace(/[\s\p{Cc}]+/gu, ' ').trim());
  const [first = '', ...rest] = lines.filter((line) => line && !line.startsWith('#'));
  return rest.length > 0 ? `${first.replace(/ ?\\$/, '')} …` : first;
}
