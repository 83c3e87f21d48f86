import { type Command, Option } from 'commander';
import { CLI_FILE } from '../../host/package-files.js';
import { notify } from '../../host/progress.js';
import type { CreateOptions } from '../../images/create/options.js';
import { DEFAULT_PLATFORM } from '../../platforms/table.js';
import { type BuildFlags, buildOptions, networkOption, size, wholeNumber, withBuildFlags } from '../flags.js';
import { onRun, type Session } from '../session.js';

interface CreateFlags
  extends BuildFlags,
    Pick<CreateOptions, 'cache' | 'warm' | 'network' | 'force' | 'locked' | 'debug' | 'dockerImage' | 'skipPull'> {
  vncPort?: number;
  detach?: boolean;
  memory?: number;
  cacheFrom?: string;
  cpus?: number;
  disk?: number;
}

/** Tells the background process, which gets the same arguments, that it is the one to build. */
const DETACHED = 'GILT_DETACHED';

export function addCreate(image: Command): void {
  const create = withBuildFlags(
    image
      .command('create <recipe>')
      .description('build an image from a recipe, which is a YAML file or the name of a built-in recipe'),
  )
    .option('--memory <size>', "the default memory of the image's overlays, such as 4G (default: the recipe's)", size)
    .option('--cpus <count>', "the default CPU count of the image's overlays (default: the recipe's)", wholeNumber)
    .option(
      '--disk <size>',
      "the size of a VM's disk, or the most that a container may write (default: the recipe's)",
      size,
    )
    .option('--locked', 'use only the versions in the lock file, and fail if anything is missing from it')
    .option('--no-cache', 'run every step again, instead of using cached results')
    .option('--cache-from <image>', "reuse this local image's layers for the steps whose inputs are the same")
    .option(
      '--no-warm',
      "do not start the image after the build, unless the recipe has its own tests; a VM's first start then saves its memory (its warm state)",
    )
    .addOption(
      networkOption(
        "the network for the recipe's warm and test commands, nat by default; build steps always have a network",
      ),
    )
    .option('--force', 'build even if the recipe is unchanged; cached steps are still used')
    .option(
      '--docker-image <reference>',
      `with the recipe ${DEFAULT_PLATFORM}, import this container image without building; with any other recipe, use it as the base`,
    )
    .option(
      '--skip-pull',
      `with ${DEFAULT_PLATFORM} and --docker-image, use the local copy of the image instead of pulling it`,
    )
    .option('--debug', 'if a step, the start or a test fails, keep its machine as an overlay that you can inspect')
    .option(
      '--vnc-port <port>',
      "the port of the web page that shows Windows Setup's screen (default: the first free port from 8006)",
      wholeNumber,
    )
    .option('-d, --detach', 'build in the background, and print the path of the log')
    // cua-bench has it, and a build has no API.
    .addOption(new Option('--api-port <port>').hideHelp());

  onRun(create, async (session, recipe: string, flags: CreateFlags) => {
    if (flags.detach && !process.env[DETACHED]) return detach(session, recipe, flags);

    const { gilt, call, report } = session;
    const { cache, cacheFrom, warm, network, force, locked, debug, dockerImage, skipPull, memory, cpus, disk } = flags;
    const passed = { cache, cacheFrom, warm, network, force, locked, debug, dockerImage, skipPull };
    const options = {
      ...(await buildOptions(flags, call.signal)),
      ...passed,
      resources: { memory, cpus, disk },
      async watchScreen(connect, usualPort) {
        const page = await (await import('../../server/watch.js')).serveScreen(connect, usualPort, flags.vncPort);
        notify(call, `Watch it at ${page.url}`);
        return page;
      },
    } satisfies CreateOptions;
    const { name, digest, log } = await gilt.images.create(recipe, { ...options, ...call });
    if (log || !flags.dockerImage) notify(call, log ? `The build log is in ${log}` : `${name} is up to date.`);
    await report({ name, digest }, `${name} ${digest}`);
  });
}

/** Mistakes in the recipe and the flags are still reported here. */
async function detach({ gilt, call, report }: Session, recipe: string, flags: CreateFlags): Promise<void> {
  const [{ newLogFile }, { Paths }, { startDetached }] = await Promise.all([
    import('../../images/create/log.js'),
    import('../../host/paths.js'),
    import('../../host/programs.js'),
  ]);
  const { name } = await gilt.recipes.check(recipe, await buildOptions(flags, call.signal));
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
