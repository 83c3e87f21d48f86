import { z } from 'zod';
import { GiltError, hasCode } from '../../host/errors.js';
import { formatSize } from '../../host/units.js';
import { argument } from '../../overlays/argument.js';
import type { Verb } from '../../overlays/guest-system.js';
import { type Command, type Commands, command, wholeNumber } from './command.js';
import { type Desktop, MAX_REPLY_BYTES } from './desktop.js';

const DEFAULT_COMMAND_SECONDS = 3600;

const path = z.string().min(1).max(4096);
const byteCount = z.int().min(0);
const window_id = z.union([z.int().min(1), z.string().regex(/^(\d{1,10}|0x[\da-f]{1,8})$/i)]).transform(Number);

export const GUEST_COMMANDS: Commands = {
  run_command: command(
    { command: argument, timeout: z.number().positive().max(86_400).default(DEFAULT_COMMAND_SECONDS) },
    async (desktop, params) => {
      const result = await desktop.exec('run', [params.command], { timeoutMs: params.timeout * 1000 });
      const output = { stdout: `${result.stdout}`, stderr: `${result.stderr}` };
      if (!result.timedOut) return { ...output, return_code: result.exitCode };
      return { success: false, error: `Command timed out after ${params.timeout}s`, ...output, return_code: -1 };
    },
  ),
  open: command(
    { target: argument.min(1) },
    async (desktop, { target }) => void (await desktop.read('open', [target])),
  ),
  launch: command({ app: argument.min(1), args: z.array(argument).default([]) }, async (desktop, { app, args }) => ({
    pid: Number(await desktop.line(args.length > 0 ? 'launch' : 'launch-line', app, ...args)),
  })),

  file_exists: command({ path }, async (desktop, params) => ({
    exists: !!(await desktop.line('is-file', params.path)),
  })),
  directory_exists: command({ path }, async (desktop, params) => ({
    exists: !!(await desktop.line('is-folder', params.path)),
  })),
  list_dir: command({ path }, async (desktop, params) => ({
    files: `${await desktop.read('list', [params.path])}`.split('\0').filter(Boolean).sort(),
  })),
  get_file_size: command({ path }, async (desktop, params) => ({
    size: Number(await desktop.line('size', params.path)),
  })),
  read_text: command({ path }, async (desktop, params) => ({ content: `${await readFile(desktop, params.path, 0)}` })),
  read_bytes: command(
    { path, offset: byteCount.default(0), length: byteCount.optional() },
    async (desktop, params) => ({
      content_b64: (await readFile(desktop, params.path, params.offset, params.length)).toString('base64'),
    }),
  ),
  write_text: command({ path, content: z.string() }, async (desktop, params) => {
    await desktop.read('write', [params.path], params.content);
  }),
  write_bytes: command(
    { path, content_b64: z.string(), append: z.boolean().default(false) },
    async (desktop, params) => {
      // Node would skip over what is not base64, and write the rest.
      if (/[^\w+/=\s-]/.test(params.content_b64)) throw new GiltError('usage', 'content_b64 is not base64');
      await desktop.read(params.append ? 'append' : 'write', [params.path], Buffer.from(params.content_b64, 'base64'));
    },
  ),
  create_dir: passing('make-folder', { path }),
  delete_dir: passing('delete-folder', { path }),
  delete_file: passing('delete-file', { path }),

  copy_to_clipboard: command({}, async (desktop) => ({ content: `${await desktop.read('get-clipboard')}` })),
  set_clipboard: command({ text: z.string() }, async (desktop, { text }) => {
    await desktop.read('set-clipboard', [], text);
  }),

  get_desktop_environment: command({}, async (desktop) => ({
    environment: (await desktop.line('environment')).toLowerCase() || 'unknown',
  })),
  get_current_window_id: command({}, async (desktop) => ({ window_id: Number(await desktop.line('active-window')) })),
  get_application_windows: command({ app: z.string() }, async (desktop, { app }) => {
    const windows = [...(await desktop.line('windows')).matchAll(/^(\d+) (.*)$/gm)];
    const matching = windows.filter(([, , title = '']) => title.toLowerCase().includes(app.toLowerCase()));
    return { windows: matching.map(([, id]) => Number(id)) };
  }),
  get_window_name: command({ window_id }, async (desktop, params) => ({
    name: await desktop.line('window-name', params.window_id),
  })),
  get_window_size: command({ window_id }, async (desktop, params) => {
    const [, , width, height] = await desktop.numbers('geometry', params.window_id);
    return { width, height };
  }),
  get_window_position: command({ window_id }, async (desktop, params) => {
    const [x, y] = await desktop.numbers('geometry', params.window_id);
    return { x, y };
  }),
  set_window_size: passing('window-resize', { window_id, width: z.int().min(1), height: z.int().min(1) }),
  set_window_position: passing('window-move', { window_id, x: wholeNumber, y: wholeNumber }),
  maximize_window: passing('window-maximize', { window_id }),
  minimize_window: passing('window-minimize', { window_id }),
  activate_window: passing('window-activate', { window_id }),
  close_window: passing('window-close', { window_id }),
};

/** A command that hands its params to a verb, in their order here, and has no result. */
function passing(verb: Verb, shape: Record<string, z.ZodType<string | number>>): Command {
  return command(shape, async (desktop, params) => {
    await desktop.read(
      verb,
      Object.keys(shape).map((name) => params[name] as string | number),
    );
  });
}

function readFile(desktop: Desktop, file: string, offset: number, length?: number): Promise<Buffer> {
  return desktop.read('read', [file, offset, length ?? '']).catch((error) => {
    if (!hasCode(error, 'too-large')) throw error;
    const limit = formatSize(MAX_REPLY_BYTES);
    throw new GiltError('too-large', `${file} is over ${limit}. Read it in parts, with read_bytes, offset and length`);
  });
}
