import { z } from 'zod';
import { type Accessible, findIn, valueIn } from '../../desktop/accessibility.js';
import type { Desktop } from '../../desktop/desktop.js';
import type { WindowAction } from '../../desktop/windows.js';
import { GiltError } from '../../host/errors.js';
import { argument } from '../../machine/argument.js';
import { type Command, type Commands, command, wholeNumber } from './command.js';
import { fromBase64, Spooled } from './large-calls.js';
import { Bulk } from './replies.js';

const DEFAULT_COMMAND_SECONDS = 3600;

const path = z.string().min(1).max(4096);
const byteCount = z.int().min(0);
const window_id = z.union([z.int().min(1), z.string().regex(/^(\d{1,10}|0x[\da-f]{1,8})$/i)]).transform(Number);
const timeout = z.number().positive().max(86_400).default(DEFAULT_COMMAND_SECONDS);
const content = z.union([z.string(), z.instanceof(Spooled)]);
const wanted = z.string().optional();

/** Programs, files, the clipboard, windows and the accessibility tree. */
export const GUEST_COMMANDS: Commands = {
  run_command: command({ command: argument, timeout }, async (desktop, params) => {
    const result = await desktop.run(params.command, params.timeout * 1000);
    const output = { stdout: new Bulk(result.stdout), stderr: new Bulk(result.stderr) };
    if (!result.timedOut) return { ...output, return_code: result.exitCode };
    return { success: false, error: `Command timed out after ${params.timeout}s`, ...output, return_code: -1 };
  }),
  open: command({ target: argument.min(1) }, (desktop, { target }) => desktop.open(target)),
  launch: command({ app: argument.min(1), args: z.array(argument).default([]) }, async (desktop, { app, args }) => ({
    pid: await desktop.launch(app, args),
  })),

  file_exists: command({ path }, async ({ files }, params) => ({ exists: await files.is('file', params.path) })),
  directory_exists: command({ path }, async ({ files }, params) => ({ exists: await files.is('folder', params.path) })),
  list_dir: command({ path }, async ({ files }, params) => ({ files: await files.list(params.path) })),
  get_file_size: command({ path }, async ({ files }, params) => ({ size: await files.size(params.path) })),
  read_text: command({ path }, async (desktop, params) => ({ content: new Bulk(await readFile(desktop, params)) })),
  read_bytes: command(
    { path, offset: byteCount.default(0), length: byteCount.optional() },
    async (desktop, params) => ({
      content_b64: new Bulk(await readFile(desktop, params), 'base64'),
    }),
  ),
  write_text: command({ path, content }, ({ files }, params) =>
    files.write(params.path, params.content instanceof Spooled ? params.content.read() : params.content),
  ),
  write_bytes: command({ path, content_b64: content, append: z.boolean().default(false) }, ({ files }, params) => {
    const given = params.content_b64;
    return files.write(params.path, given instanceof Spooled ? given.read() : fromBase64(given), params);
  }),
  create_dir: command({ path }, ({ files }, params) => files.makeFolder(params.path)),
  delete_dir: command({ path }, ({ files }, params) => files.delete('folder', params.path)),
  delete_file: command({ path }, ({ files }, params) => files.delete('file', params.path)),

  copy_to_clipboard: command({}, async (desktop) => ({ content: new Bulk(await desktop.clipboard()) })),
  set_clipboard: command({ text: z.string() }, (desktop, { text }) => desktop.setClipboard(text)),

  get_desktop_environment: command({}, async (desktop) => ({ environment: await desktop.environment() })),
  get_current_window_id: command({}, async ({ windows }) => ({ window_id: await windows.active() })),
  // cua-sandbox reads `result`.
  get_active_window_title: command({}, async ({ windows }) => ({
    result: await windows.title(await windows.active()),
  })),
  get_active_window_bounds: command({}, async ({ windows }) => ({
    bounds: await windows.geometry(await windows.active()),
  })),
  get_application_windows: command({ app: z.string() }, async ({ windows }, { app }) => ({
    windows: await windows.titled(app),
  })),
  get_window_name: command({ window_id }, async ({ windows }, params) => ({
    name: await windows.title(params.window_id),
  })),
  get_window_size: command({ window_id }, async ({ windows }, params) => {
    const { width, height } = await windows.geometry(params.window_id);
    return { width, height };
  }),
  get_window_position: command({ window_id }, async ({ windows }, params) => {
    const { x, y } = await windows.geometry(params.window_id);
    return { x, y };
  }),
  set_window_size: command({ window_id, width: z.int().min(1), height: z.int().min(1) }, ({ windows }, params) =>
    windows.act('resize', params.window_id, params.width, params.height),
  ),
  set_window_position: command({ window_id, x: wholeNumber, y: wholeNumber }, ({ windows }, params) =>
    windows.act('move', params.window_id, params.x, params.y),
  ),
  maximize_window: onWindow('maximize'),
  minimize_window: onWindow('minimize'),
  activate_window: onWindow('activate'),
  close_window: onWindow('close'),

  get_accessibility_tree: command({}, async (desktop) => ({ tree: elementOf(await desktop.tree()) })),
  find_element: command({ role: wanted, title: wanted, value: wanted }, async (desktop, { role, title, value }) => {
    const found = findIn(await desktop.tree(), { role, name: title, value });
    if (!found) throw new GiltError('not-found', 'Element not found');
    return { element: elementOf(found) };
  }),
};

function onWindow(action: WindowAction): Command {
  return command({ window_id }, ({ windows }, params) => windows.act(action, params.window_id));
}

function readFile({ files }: Desktop, part: { path: string; offset?: number; length?: number }): Promise<Buffer> {
  return files.read(part.path, 'Read it in parts, with read_bytes, offset and length', part.offset, part.length);
}

/** In the shape that computer-server gives it. */
function elementOf(element: Accessible): object {
  const { role, name, box, states, children } = element;
  const place = box && { position: { x: box[0], y: box[1] }, size: { width: box[2], height: box[3] } };
  return { role, title: name, value: valueIn(element), ...place, states, children: children.map(elementOf) };
}
