import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import type { Build } from '../../builders/build.js';
import { type Entry, readEntries } from '../../builders/layers/entries.js';
import { FileTree } from '../../builders/layers/file-tree.js';
import { normalise } from '../../builders/layers/normalise.js';
import { placeFiles } from '../../builders/layers/place-files.js';
import { writeLayer } from '../../builders/layers/write.js';
import { ROOT_SETTINGS, STEP_TIMEOUT_MS } from '../../builders/operations.js';
import { type FetchedFile, fetchPackages } from '../../builders/packages/fetch.js';
import { FILES_FOLDER, packageInputs } from '../../builders/packages/install.js';
import { parseListing } from '../../builders/packages/listing.js';
import { debianMirror } from '../../builders/packages/mirrors.js';
import type { PackagePins } from '../../builders/pins.js';
import { stepOptions } from '../../builders/step-options.js';
import { GiltError } from '../../host/errors.js';
import { randomId } from '../../host/files.js';
import { HOST_ARCHITECTURE } from '../../host/host.js';
import { mapParallel } from '../../host/parallel.js';
import { inStep } from '../../host/progress.js';
import { type GuestFile, textFile } from '../../machine/files/host-files.js';
import { guestScript, shell } from '../../machine/transport.js';
import type { PackageFile } from '../../recipes/lock-entry.js';
import type { HashedFile } from '../../registry/digest.js';
import { askMmdebstrap, unpackDebs } from './debian-tools.js';
import { ContainerExecutor } from './executor.js';

const INSTALL = `
dpkg --install --force-depends --force-unsafe-io ${FILES_FOLDER}/*
rm -r "$(dirname ${FILES_FOLDER})"`;
const MERGED_FOLDER = /^(bin|sbin|lib|lib64)(\/|$)/;
const SUITES_WITHOUT_UPDATES = ['sid', 'unstable'];

/**
 * The first layer of a Debian image. mmdebstrap only chooses the packages. They install themselves in a container,
 * so that nothing of the host shows in the result.
 */
export async function bootstrapDebian(suite: string, build: Build, pins: PackagePins): Promise<HashedFile> {
  const { cache, host, epoch, onProgress } = build;
  const title = `Bootstrap Debian ${suite}`;
  const [mirror, hook] = [debianMirror(host.env), guestScript('choose-base.sh')];
  const files = await pins.next([`minbase/${suite}`], () =>
    cache.choice({ hook, suite, mirror, arch: HOST_ARCHITECTURE }, () =>
      inStep(`${title} (choose)`, build, async () =>
        parseListing(await askMmdebstrap({ hook, suite, mirror, onProgress }, build)),
      ),
    ),
  );
  const inputs = { format: 'debian-2', suite, epoch, ...packageInputs(files) };
  return cache.step(title, inputs, build, () => install(suite, files, build));
}

async function install(suite: string, files: PackageFile[], build: Build): Promise<HashedFile> {
  const { folder, epoch, signal } = build;
  const usual = await usualMirror(suite, build);
  const mirror = debianMirror(build.host.env) ?? usual;
  const debs = await fetchPackages(
    files,
    { repositories: async () => [mirror, `${mirror}-security`] },
    FILES_FOLDER,
    build,
  );
  const tree = await extract(debs, build);
  tree.apply(await placeFiles(tree, [textFile('/var/lib/dpkg/status', '')], 'root', epoch));
  const extracted = await writeLayer([...tree.entries()], join(folder, randomId()), signal);

  const options = stepOptions({ ...ROOT_SETTINGS, timeoutMs: STEP_TIMEOUT_MS }, build);
  const installed = await new ContainerExecutor(build).run([extracted], async (machine) => {
    await machine.system.putFiles(machine, debs, 'root', options);
    // It warns of every dependency that is not configured yet.
    await machine.mustRun('dpkg', shell(INSTALL), { ...options, onProgress: undefined });
  });
  tree.apply(await readEntries(installed.path));
  tree.apply(await placeFiles(tree, aptSources(suite, usual), 'root', epoch));
  return writeLayer([...tree.entries()], join(folder, randomId()), signal);
}

/** The packages' files with no script run, which is enough for dpkg to work. */
async function extract(debs: FetchedFile[], build: Build): Promise<FileTree> {
  const contents = await mapParallel(await unpackDebs(debs, build), availableParallelism(), (tar) => readEntries(tar));
  const tree = new FileTree();
  tree.apply(normalise(contents.flat().flatMap(inMergedUsr), build.epoch));
  // An engine starts no command without these two.
  for (const name of ['passwd', 'group']) {
    const master = tree.get(`usr/share/base-passwd/${name}.master`);
    if (!master) throw new GiltError('guest-failed', 'The packages of the Debian base do not include base-passwd');
    const content = Buffer.from(await tree.readText(master.path));
    tree.apply([
      {
        ...master,
        path: `etc/${name}`,
        body: async function* () {
          yield content;
        },
      },
    ]);
  }
  return tree;
}

/** Before trixie, packages put files in /bin and /lib and leave it to the installer to make those links into /usr. */
function inMergedUsr(entry: Entry): Entry[] {
  const [, name, rest] = MERGED_FOLDER.exec(entry.path) ?? [];
  if (!name || (!rest && entry.type !== 'directory')) return [entry];
  const moved = { ...entry, path: `usr/${entry.path}` };
  return rest ? [moved] : [moved, { ...entry, type: 'symlink', mode: 0o777, target: moved.path }];
}

/** The addresses stand in files of their own, as in Debian's cloud images, where a build can swap them unseen. */
function aptSources(suite: string, mirror: string): GuestFile[] {
  const source = (file: string, list: string, name: string): GuestFile =>
    textFile(`/etc/apt/${file}`, `deb mirror+file:/etc/apt/mirrors/${list}.list ${name} main\n`);
  const updates = [
    source('sources.list.d/debian-updates.list', 'debian', `${suite}-updates`),
    source('sources.list.d/debian-security.list', 'debian-security', `${suite}-security`),
  ];
  return [
    textFile('/etc/apt/mirrors/debian.list', `${mirror}\n`),
    textFile('/etc/apt/mirrors/debian-security.list', `${mirror}-security\n`),
    source('sources.list', 'debian', suite),
    ...(SUITES_WITHOUT_UPDATES.includes(suite) ? [] : updates),
  ];
}

async function usualMirror(suite: string, build: Build): Promise<string> {
  const sources = await askMmdebstrap({ hook: 'cat "$1/etc/apt/sources.list"', suite }, build);
  const mirror = /https?:\/\/\S+/.exec(sources)?.[0];
  if (mirror) return mirror;
  throw new GiltError('program-failed', `mmdebstrap knows no mirror for ${suite}`);
}
