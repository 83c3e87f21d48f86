import { type Command, Option } from 'commander';
import { GiltError } from '../../host/errors.js';
import { CLI_FILE } from '../../host/package-files.js';
import { type BuildFlags, buildOptions, size, wholeNumber, withBuildFlags } from '../flags.js';
import { onRun, type Session } from '../session.js';

interface CreateFlags extends BuildFlags {
  cache: boolean;
  warm: boolean;
  force?: boolean;
  locked?: boolean;
  debug?: boolean;
  detach?: boolean;
  dockerImage?: string;
  skipPull?: boolean;
  memory?: number;
  cpus?: number;
  disk?: number;
}

/** cua-bench's flags that change nothing in a Linux build from a recipe. */
const IDLE_FLAGS = ['--vnc-port <port>', '--api-port <port>', '--version <version>'];
/** These would change the result, so they are refused and not ignored. */
const UNAVAILABLE_FLAGS = ['--iso <file>', '--download-iso', '--winarena-apps'];
/** Tells the background process, which gets the same arguments, that it is the one to build. */
const DETACHED = 'GILT_DETACHED';

export function addCreate(image: Command): void {
  const create = withBuildFlags(
    image.command('create <recipe>').description('build a recipe: a YAML file or a built-in name'),
  )
    .option('--memory <size>', 'default memory of its overlays', size)
    .option('--cpus <count>', 'default processor count of its overlays', wholeNumber)
    .option('--disk <size>', "size of a VM's disk", size)
    .option('--locked', 'take exactly what the lock says, or fail')
    .option('--no-cache', 'run every step again')
    .option('--no-warm', "leave a VM's warm state to its first start")
    .option('--force', 'build even when the recipe is unchanged')
    .option('--docker-image <reference>', "take this image as linux-docker, or as another recipe's base")
    .option('--skip-pull', 'with linux-docker and --docker-image, take the image from this computer')
    .option('--debug', 'keep the machine of a failed step')
    .option('-d, --detach', 'go on in the background');
  for (const flags of [...IDLE_FLAGS, ...UNAVAILABLE_FLAGS]) create.addOption(new Option(flags).hideHelp());

  onRun(create, async (session, recipe: string, flags: CreateFlags) => {
    const unavailable = UNAVAILABLE_FLAGS.map((text) => new Option(text)).find(
      (option) => option.attributeName() in flags,
    );
    if (unavailable) throw new GiltError('unsupported', `This version of gilt cannot build with ${unavailable.long}`);
    if (flags.detach && !process.env[DETACHED]) return detach(session, recipe, flags);

    const { gilt, call, report } = session;
    const { cache, warm, force, locked, debug, memory, cpus, disk } = flags;
    const options = {
      ...(await buildOptions(flags)),
      cache,
      warm,
      force,
      locked,
      debug,
      dockerImage: flags.dockerImage,
      skipPull: flags.skipPull,
      resources: { memory, cpus, disk },
    };
    const { name, digest, log } = await gilt.images.create(recipe, { ...options, ...call });
    if (log || !flags.dockerImage)
      call.onProgress({ type: 'notice', message: log ? `The log is in ${log}` : `${name} is up to date.` });
    await report({ name, digest }, `${name} ${digest}`);
  });
}

/** Mistakes in the recipe and the flags are still reported here. */
async function detach({ gilt, report }: Session, recipe: string, flags: CreateFlags): Promise<void> {
  const [{ newLogFile }, { Paths }, { startDetached }] = await Promise.all([
    import('../../api/build-log.js'),
    import('../../host/paths.js'),
    import('../../host/programs.js'),
  ]);
  const { name } = await gilt.recipes.check(recipe, await buildOptions(flags));
  const log = newLogFile(new Paths(process.env), `${name}-detached`);
  const env = { ...process.env, [DETACHED]: '1' };
  const { pid } = startDetached(process.execPath, [CLI_FILE, ...process.argv.slice(2)], {
    env,
    logFile: log,
    cwd: '.',
  });
  const quoted = `'${log.replaceAll("'", "'\\''")}'`;
  await report(
    { name, pid, log },
    `Building ${name} in the background.\nFollow it with: tail -f ${quoted}\nStop it with: kill ${pid}`,
  );
}
