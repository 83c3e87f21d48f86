import { z } from 'zod';
import type { Desktop } from '../../desktop/desktop.js';
import { GiltError, messageOf } from '../../host/errors.js';
import { parseInput } from '../../host/input.js';
import { VERSION } from '../../host/package-files.js';
import { parseJsonInput } from '../http/problems.js';
import { type Commands, command, type Result } from './command.js';
import { DESKTOP_COMMANDS } from './desktop-commands.js';
import { GUEST_COMMANDS } from './guest-commands.js';
import type { CallBody } from './large-calls.js';
import type { UseDesktop } from './served-overlay.js';

const COMMANDS: Commands = {
  version: command({}, async () => ({ protocol: 1, package: `gilt ${VERSION}` })),
  ...DESKTOP_COMMANDS,
  ...GUEST_COMMANDS,
};

const ALIASES = new Map(
  Object.entries({
    left_click: ['click', 'tap'],
    drag: ['swipe'],
    type_text: ['type'],
    press_key: ['key'],
    run_command: ['shell', 'exec'],
    read_text: ['read_file'],
    write_text: ['write_file'],
    list_dir: ['ls'],
    create_dir: ['mkdir'],
    delete_file: ['rm'],
    delete_dir: ['rmdir'],
  }).flatMap(([name, aliases]) => aliases.map((alias) => [alias, name])),
);

/** computer-server has these, so their clients expect a failed result and not a bad request. */
const NOT_SERVED = ['set_wallpaper', 'diorama_cmd', 'multitouch_gesture'];

const CALL = z.object({ command: z.string().min(1).max(100), params: z.record(z.string(), z.unknown()).default({}) });

export interface Call {
  name: string;
  params: Record<string, unknown>;
}

/** Fails for what is no request at all, or names no command of the protocol. */
export function parseCall({ text, spooled }: Pick<CallBody, 'text' | 'spooled'>): Call {
  const call = parseInput(CALL, parseJsonInput(text), 'The request');
  const name = ALIASES.get(call.command) ?? call.command;
  if (!Object.hasOwn(COMMANDS, name) && !NOT_SERVED.includes(name))
    throw new GiltError('usage', `Unknown command: ${name}`, { hint: 'GET /commands lists them.' });
  return { name, params: { ...call.params, ...(spooled && { [spooled.name]: spooled.content }) } };
}

/** A failure is a result too. */
export async function runCall({ name, params }: Call, useDesktop: UseDesktop): Promise<Result> {
  const known = COMMANDS[name];
  if (!known) return { success: false, error: `${name} is not supported by gilt's gateway` };
  try {
    const run = async (desktop: Desktop): Promise<Result> => {
      return { success: true, ...(await known.run(desktop, parseInput(known.params, params, 'Bad params') as never)) };
    };
    return await useDesktop({ action: name, params }, run, ({ error }) => error);
  } catch (error) {
    return { success: false, error: `${name}: ${messageOf(error)}` };
  }
}

export function describeCommands(): object {
  const commands = Object.entries(COMMANDS).map(([name, { params }]) => {
    const aliases = [...ALIASES].filter(([, target]) => target === name).map(([alias]) => alias);
    const described = Object.entries(params.shape).map(([param, schema]) => {
      const { success, data = null } = z.safeParse(schema, undefined);
      return { name: param, required: !success, default: data };
    });
    return [name, { params: described, ...(aliases.length > 0 && { aliases }) }];
  });
  return { commands: Object.fromEntries(commands), aliases: Object.fromEntries(ALIASES) };
}
