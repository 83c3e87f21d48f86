import { XMLBuilder } from 'fast-xml-parser';
import { runScript } from '../../builders/operations.js';
import type { Dialect } from '../../builders/plan.js';
import { type GuestFile, textFile } from '../../machine/files/host-files.js';
import { packagesFor } from '../../recipes/recipe.js';
import { ACCOUNT, macScript, quoted } from './system.js';

const ENV_FILE = '/etc/gilt/env';
/** Lume's setup can leave a page of Setup Assistant open, and the Dock starts only after that. */
const DESKTOP_READY = `/usr/bin/pgrep -x -u ${ACCOUNT.name} 'Dock|Setup Assistant'`;
/** The variables are written after the last step, and a reboot may start the service before that. */
const START_SERVICE = `cd || cd /; [ ! -e ${ENV_FILE} ] || . ${ENV_FILE}; exec /bin/sh "$1"`;

export const MAC_DIALECT: Dialect = {
  installPackages: (step, env) => ({
    ...runScript(step.name, `set -- ${quoted(packagesFor(step, 'brew'))}\n${macScript('homebrew.sh')}`),
    // Homebrew refuses root.
    user: ACCOUNT.name,
    env,
  }),
  serviceFiles,
  complete: (settings) => ({ ...settings, control: 'ssh', ready: settings.ready ?? DESKTOP_READY }),
  async runtimeFiles({ env }) {
    const lines = Object.entries(env).map((pair) => `export ${quoted([pair.join('=')])}\n`);
    return [textFile(ENV_FILE, lines.sort().join(''))];
  },
};

/** The command has a file of its own, since XML cannot hold every character. */
function serviceFiles(name: string, command: string, user: string): GuestFile[] {
  const [label, script, log] = [`gilt.${name}`, `/etc/gilt/services/${name}`, `/tmp/gilt-${name}.log`];
  const job = propertyList({
    Label: label,
    UserName: user,
    ProgramArguments: ['/bin/sh', '-c', START_SERVICE, 'sh', script],
    KeepAlive: true,
    StandardOutPath: log,
    StandardErrorPath: log,
  });
  return [textFile(script, `${command}\n`), textFile(`/Library/LaunchDaemons/${label}.plist`, job)];
}

type Value = string | string[] | true;

function propertyList(entries: Record<string, Value>): string {
  const text = (tag: string, content: string): object => ({ [tag]: [{ '#text': content }] });
  const element = (value: Value): object =>
    value === true ? { true: [] } : Array.isArray(value) ? { array: value.map(element) } : text('string', value);
  const dict = Object.entries(entries).flatMap(([key, value]) => [text('key', key), element(value)]);
  const builder = new XMLBuilder({ preserveOrder: true, ignoreAttributes: false, suppressEmptyNode: true });
  const plist = builder.build([{ plist: [{ dict }], ':@': { '@_version': '1.0' } }]);
  return `<?xml version="1.0" encoding="UTF-8"?>\n${plist}\n`;
}
