import { XMLBuilder } from 'fast-xml-parser';
import type { Accessible } from '../../desktop/accessibility.js';

/** OSWorld's evaluators search the tree by these. */
const NAMESPACES = Object.entries({
  st: 'state',
  attr: 'attributes',
  cp: 'component',
  doc: 'document',
  docattr: 'document/attributes',
  txt: 'text',
  val: 'value',
  act: 'action',
}).map(([prefix, path]) => [`xmlns:${prefix}`, `https://accessibility.ubuntu.example.org/ns/${path}`]);
/** Its evaluators also look for applications by the names that they have on its own disk. */
const OSWORLD_NAMES = new Map([
  ['Chromium', 'Google Chrome'],
  ['org.gnome.Terminal', 'gnome-terminal-server'],
]);

export function treeAsXml(root: Accessible): string {
  const builder = new XMLBuilder({
    preserveOrder: true,
    ignoreAttributes: false,
    attributeNamePrefix: '',
    suppressEmptyNode: true,
    suppressBooleanAttributes: false,
  });
  const applications = root.children.map((app) => nodeOf({ ...app, name: OSWORLD_NAMES.get(app.name) ?? app.name }));
  return builder.build([{ 'desktop-frame': applications, ':@': Object.fromEntries(NAMESPACES) }]);
}

function nodeOf({
  role,
  name,
  states,
  attributes,
  interfaces,
  box,
  text,
  value,
  actions = [],
  children,
}: Accessible): object {
  const pairs = [
    ['name', name],
    ...states.map((state) => [`st:${xmlName(state)}`, 'true']),
    ...Object.entries(attributes).map(([key, content]) => [`attr:${xmlName(key)}`, content]),
    ...(box
      ? [
          ['cp:screencoord', `(${box[0]}, ${box[1]})`],
          ['cp:size', `(${box[2]}, ${box[3]})`],
        ]
      : []),
    ...interfaces
      .filter((kind) => kind === 'Image' || kind === 'Selection')
      .map((kind) => [kind.toLowerCase(), 'true']),
    ...Object.entries(value ?? {}).map(([key, content]) => [`val:${xmlName(key)}`, content]),
    ...actions.flatMap(([action, description, keys]) => [
      [`act:${xmlName(action)}_desc`, description],
      [`act:${xmlName(action)}_kb`, keys],
    ]),
  ];
  return {
    [xmlName(role)]: [...(text ? [{ '#text': xmlText(text) }] : []), ...children.map(nodeOf)],
    ':@': Object.fromEntries(pairs.map(([key, content = '']) => [key, xmlText(content)])),
  };
}

function xmlName(text: string): string {
  return text
    .trim()
    .replace(/[^\w.-]/g, '-')
    .replace(/^(?![A-Za-z_])/, '_')
    .replace(/^_$/, 'unknown');
}

/** XML has no way to write the others. */
function xmlText(text: string): string {
  return text.replace(/[^\t\n\r -\ud7ff\ue000-\ufffc\u{10000}-\u{10ffff}]/gu, '');
}
