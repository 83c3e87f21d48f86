import { z } from 'zod';
import { GiltError } from '../../host/errors.js';
import { type Accessible, readTree } from '../../overlays/osworld/accessibility.js';
import { type Commands, command } from './command.js';

interface Element {
  role: string;
  title: string;
  value?: string;
  position?: { x: number; y: number };
  size?: { width: number; height: number };
  states: string[];
  children: Element[];
}

const wanted = z.string().optional();

/** The accessibility tree, in the shape that computer-server gives it. */
export const TREE_COMMANDS: Commands = {
  get_accessibility_tree: command({}, async (desktop) => ({
    tree: elementOf(await readTree(await desktop.machine())),
  })),
  find_element: command({ role: wanted, title: wanted, value: wanted }, async (desktop, params) => {
    const fits = (element: Element): boolean =>
      (['role', 'title', 'value'] as const).every((key) => params[key] === undefined || params[key] === element[key]);
    const element = flatten(elementOf(await readTree(await desktop.machine()))).find(fits);
    if (!element) throw new GiltError('not-found', 'Element not found');
    return { element };
  }),
};

function elementOf({ role, name, text, value, box, states, children }: Accessible): Element {
  const place = box && { position: { x: box[0], y: box[1] }, size: { width: box[2], height: box[3] } };
  return { role, title: name, value: text ?? value?.value, ...place, states, children: children.map(elementOf) };
}

function flatten(element: Element): Element[] {
  return [element, ...element.children.flatMap(flatten)];
}
