import { type Command, Option } from 'commander';
import type { ImageInfo } from '../../api/images.js';
import { GiltError } from '../../host/errors.js';
import { formatSize } from '../../host/units.js';
import { PLATFORM_NAMES } from '../../registry/settings.js';
import { size, wholeNumber, withRecipeFlags } from '../flags.js';
import { onRun, type Session } from '../session.js';
import { fields, localTime, shortDigest, table } from '../text.js';

interface CreateFlags {
  name?: string;
  platform?: string;
  var?: Record<string, string>;
  cache: boolean;
  warm: boolean;
  kvm: boolean;
  force?: boolean;
  memory?: number;
  cpus?: number;
  disk?: number;
}

/** cua-bench's flags that change nothing in a Linux build from a recipe. */
const IDLE_FLAGS = ['--skip-pull', '--vnc-port <port>', '--api-port <port>', '--version <version>'];
/** These would change the result, so they are refused and not ignored. */
const UNAVAILABLE_FLAGS = [
  ...['--iso <file>', '--download-iso', '--winarena-apps', '--docker-image <reference>', '--distro <name>'],
  ...['--locked', '-d, --detach'],
];

export function addImageCommands(program: Command): void {
  const image = program.command('image').description('build and manage goldens');
  addCreate(image);

  const list = image.command('list', { isDefault: true }).description('list the named images');
  list.addOption(new Option('--platform <platform>', 'only this platform').choices(PLATFORM_NAMES));
  onRun(list, async ({ gilt, report }, { platform }: { platform?: string }) => {
    const images = Object.entries(await gilt.images.list()).filter(
      ([, entry]) => !platform || entry.platform === platform,
    );
    const rows = images.map(([name, entry]) => {
      const { digest, size, created_at, description } = entry;
      return [name, entry.platform, shortDigest(digest), formatSize(size), localTime(created_at), description];
    });
    await report(
      Object.fromEntries(images),
      table([['NAME', 'PLATFORM', 'DIGEST', 'SIZE', 'CREATED', 'DESCRIPTION'], ...rows]),
    );
  });

  onRun(image.command('info <image>').description('describe an image'), async ({ gilt, report }, name: string) => {
    const info = await gilt.images.info(name);
    await report(info, describe(info));
  });

  const clone = image.command('clone <source> <target>').description('give a golden another name, copying nothing');
  clone.option('--force', 'replace the target if it exists');
  onRun(clone, async ({ gilt, report }, source: string, name: string, { force }: { force?: boolean }) => {
    const { digest } = await gilt.images.clone(source, name, { force });
    await report({ name, digest }, `${name} ${digest}`);
  });

  const remove = image.command('delete <name>').description('remove a name, and the files that nothing else uses');
  onRun(remove.option('--force', 'do not ask'), async (session, name: string, { force }: { force?: boolean }) => {
    const exists = Object.hasOwn(await session.gilt.images.list(), name);
    const deleted = !exists || force || (await confirm(session, `Delete the image "${name}"?`));
    if (deleted) await session.gilt.images.delete(name);
    await session.report({ name, deleted }, `${deleted ? 'Deleted' : 'Kept'} ${name}`);
  });
}

function addCreate(image: Command): void {
  const create = withRecipeFlags(
    image.command('create <recipe>').description('build a recipe: a YAML file or a built-in name'),
  )
    .option('--name <name>', "name it this instead of the recipe's name")
    .option('--memory <size>', 'default memory of its overlays', size)
    .option('--cpus <count>', 'default processor count of its overlays', wholeNumber)
    .option('--disk <size>', "size of a VM's disk", size)
    .option('--no-cache', 'run every step again')
    .option('--no-warm', "leave a VM's warm state to its first start")
    .option('--no-kvm', 'emulate a VM even where KVM works')
    .option('--force', 'build even when the recipe is unchanged');
  for (const flags of [...IDLE_FLAGS, ...UNAVAILABLE_FLAGS]) create.addOption(new Option(flags).hideHelp());

  onRun(create, async ({ gilt, call, report }, recipe: string, flags: CreateFlags) => {
    const unavailable = UNAVAILABLE_FLAGS.map((text) => new Option(text)).find(
      (option) => option.attributeName() in flags,
    );
    if (unavailable) throw new GiltError('unsupported', `This version of gilt cannot build with ${unavailable.long}`);
    const { platform, cache, warm, force, memory, cpus, disk } = flags;
    const options = { name: flags.name, platform, vars: flags.var, cache, warm, force, emulate: !flags.kvm };
    const { name, digest, log } = await gilt.images.create(recipe, {
      ...options,
      ...call,
      resources: { memory, cpus, disk },
    });
    call.onProgress({ type: 'notice', message: log ? `The log is in ${log}` : `${name} is up to date.` });
    await report({ name, digest }, `${name} ${digest}`);
  });
}

function describe(info: ImageInfo): string {
  const { display, config } = info;
  return fields({
    Name: info.name,
    Description: info.description,
    Digest: info.digest,
    Platform: `${info.platform} (${info.arch})`,
    'Cloned from': info.parent,
    Created: localTime(info.created_at),
    Size: `${formatSize(info.size)} in ${info.files.length} ${info.files.length === 1 ? 'file' : 'files'}`,
    Path: info.path,
    Resources: `memory ${config.memory}, cpus ${config.cpus}, disk ${config.disk}`,
    Display: display ? `${display.width}x${display.height}, depth ${display.depth}` : 'none',
    User: info.user,
    Services: info.services.join(', '),
    Ports: info.ports.join(', '),
    Ready: info.ready,
    Warm: info.warm.join('; '),
  });
}

async function confirm({ call }: Session, question: string): Promise<boolean> {
  if (!process.stdin.isTTY || !process.stderr.isTTY) {
    throw new GiltError('conflict', `There is no terminal to ask: ${question}`, { hint: 'Pass --force to go ahead.' });
  }
  const { createInterface } = await import('node:readline/promises');
  const prompt = createInterface({ input: process.stdin, output: process.stderr, terminal: false });
  const ended = new Promise<string>((resolve) => prompt.once('close', () => resolve('')));
  const answer = await Promise.race([prompt.question(`${question} [y/N] `, { signal: call.signal }), ended]).finally(
    () => prompt.close(),
  );
  return /^y(es)?$/i.test(answer.trim());
}
