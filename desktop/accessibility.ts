import { parseJson } from '../host/documents.js';
import { GiltError } from '../host/errors.js';
import { lastLines } from '../host/output-lines.js';
import { MiB } from '../host/units.js';
import type { Machine } from '../machine/machine.js';
import { guestScript } from '../machine/transport.js';

/** What guest/commands/accessibility.py says of one element. */
export interface Accessible {
  role: string;
  name: string;
  states: string[];
  attributes: Record<string, string>;
  interfaces: string[];
  /** Only what is on the screen has one. */
  box?: [x: number, y: number, width: number, height: number];
  text?: string;
  value?: Record<'value' | 'min' | 'max' | 'step', string>;
  actions?: [name: string, description: string, keys: string][];
  children: Accessible[];
}

/** A tree is parsed and written out in one go, while every other client of the service waits. */
const LIMITS = { timeoutMs: 600_000, maxBytes: 16 * MiB };

export async function readTree(machine: Machine): Promise<Accessible> {
  return parseJson<Accessible>(await ask(machine, 'tree'), "The guest's accessibility tree");
}

/** Null unless a terminal has the focus. */
export async function readTerminal(machine: Machine): Promise<string | null> {
  return parseJson<string | null>(await ask(machine, 'terminal'), "The guest's terminal");
}

/** The first element that has all that `wanted` gives. An element's value is its text, or else its number. */
export function findIn(
  root: Accessible,
  wanted: { role?: string; name?: string; value?: string },
): Accessible | undefined {
  const { role = root.role, name = root.name, value = valueIn(root) } = wanted;
  if (role === root.role && name === root.name && value === valueIn(root)) return root;
  return root.children.map((child) => findIn(child, wanted)).find(Boolean);
}

export function valueIn({ text, value }: Accessible): string | undefined {
  return text ?? value?.value;
}

async function ask(machine: Machine, what: string): Promise<string> {
  machine.requireLinux('The accessibility tree');
  const argv = ['/usr/bin/python3', '-I', '-c', guestScript('accessibility.py'), what];
  const { exitCode, stdout, stderr } = await machine.exec(argv, LIMITS);
  if (exitCode === 0) return `${stdout}`;
  if (exitCode === 127 || stderr.includes('ModuleNotFoundError'))
    throw new GiltError('unsupported', 'This image has no AT-SPI. Add "include: accessibility" to its recipe');
  throw new GiltError('guest-failed', `Reading the accessibility tree exited with code ${exitCode}`, {
    output: lastLines(`${stderr}`),
  });
}
