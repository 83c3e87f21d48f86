import { createWriteStream } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import type Docker from 'dockerode';
import type { Base, Build } from '../../builders/build.js';
import { readEntries } from '../../builders/layers/entries.js';
import { normalise } from '../../builders/layers/normalise.js';
import { treeOf } from '../../builders/layers/stacks.js';
import { writeLayer } from '../../builders/layers/write.js';
import { STEP_TIMEOUT_MS, summarise } from '../../builders/operations.js';
import { proxyVariables } from '../../builders/step-options.js';
import { GiltError } from '../../host/errors.js';
import { randomId } from '../../host/files.js';
import { tarStream } from '../../host/tar.js';
import { type GuestFile, textFile } from '../../machine/files/host-files.js';
import { toTarItem } from '../../machine/files/upload.js';
import { digestOf, type HashedFile, keyOf } from '../../registry/digest.js';
import { foreignSettings } from '../../registry/golden.js';
import type { Settings } from '../../registry/settings.js';
import { imagesIn, withImages } from './dockerfile-images.js';
import { ContainerDriver } from './driver.js';
import { type Engine, followEvents, ifFound } from './engine.js';
import { containerName, repositoryOf, STORE_LABEL } from './images.js';

type ImageConfig = Partial<Pick<Docker.ImageInspectInfo['Config'], 'Env' | 'User' | 'ExposedPorts'>>;

/** The engine builds the Dockerfile, and its result becomes one normalised layer. */
export async function buildDockerfile(path: string, context: GuestFile[], build: Build): Promise<Base> {
  const { cache, pins, epoch } = build;
  const text = new TextDecoder().decode(await readFile(path));
  const engine = await build.drivers.get(ContainerDriver).engine();
  const images: Record<string, string> = {};
  for (const name of imagesIn(text)) images[name] = await pinImage(engine, name, build);
  pins.setBase(
    { dockerfile: images, digest: digestOf(text.replaceAll('\r', '')) },
    `${basename(path)} as it is now, with its images (${Object.keys(images).join(', ') || 'none'})`,
  );

  const inputs = { format: 'dockerfile-1', files: summarise(context), images, epoch };
  const { file, facts } = await cache.stepWithFacts(`Build ${basename(path)}`, inputs, build, async () => {
    const dockerfile = textFile(
      `/${basename(path)}`,
      withImages(text, (name) => (images[name]?.includes('@') ? images[name] : name)),
    );
    const tag = await runBuild(engine, [...context.filter((item) => item.path !== dockerfile.path), dockerfile], build);
    const { Config } = await engine.request('inspect the image', (docker) => docker.getImage(tag).inspect());
    const config: ImageConfig = { Env: Config.Env, User: Config.User, ExposedPorts: Config.ExposedPorts };
    return { file: await exportLayer(engine, tag, build), facts: config };
  });
  return { medium: 'layers', files: [file], settings: await settingsOf(facts, file, build) };
}

/** The image's digest in its registry. One that was never in a registry is known by a hash of its layers. */
async function pinImage(engine: Engine, name: string, { pins, cache, signal, onProgress }: Build): Promise<string> {
  const locked = pins.locked?.base.dockerfile?.[name];
  if (locked?.includes('@')) return locked;
  const inspect = (): Promise<Docker.ImageInspectInfo | undefined> =>
    engine.request('look for an image', (docker) => ifFound(docker.getImage(name).inspect()));
  const registryDigest = (image?: Docker.ImageInspectInfo): string | undefined =>
    image?.RepoDigests?.find((digest) => !digest.startsWith('localhost/'));
  let image = await inspect();
  if (!image || (!cache.reusesChoices && registryDigest(image))) {
    const pull = async (docker: Docker): Promise<void> =>
      followEvents(
        await docker.pull(name, { abortSignal: signal }),
        'guest-failed',
        `Could not pull ${name}`,
        onProgress,
      );
    await engine.request(`pull ${name}`, pull, STEP_TIMEOUT_MS);
    image = await inspect();
  }
  return registryDigest(image) ?? `layers:${keyOf(image?.RootFS.Layers)}`;
}

/** The last of `files` is the Dockerfile. Returns the image's tag. */
async function runBuild(engine: Engine, files: GuestFile[], build: Build): Promise<string> {
  const { host, epoch, cache, signal, onProgress } = build;
  const tag = `${repositoryOf(host)}:dockerfile-${keyOf(summarise(files)).slice(0, 16)}`;
  const mtime = new Date(epoch * 1000);
  const archive = tarStream(
    files.map((file) => toTarItem({ ...file, path: file.path.slice(1), mtime }, { uid: 0, gid: 0 })),
  );
  const options: Docker.ImageBuildOptions = {
    t: tag,
    dockerfile: files.at(-1)?.path.slice(1),
    networkmode: 'host',
    nocache: !cache.reusesSteps,
    forcerm: true,
    labels: { [STORE_LABEL]: host.paths.storeId },
    buildargs: { ...proxyVariables(host.env) },
    abortSignal: signal,
  };
  const send = async (docker: Docker): Promise<void> =>
    followEvents(await docker.buildImage(archive, options), 'guest-failed', 'The Dockerfile failed', onProgress);
  await engine.request('build the Dockerfile', send, STEP_TIMEOUT_MS).finally(() => archive.destroy());
  return tag;
}

async function exportLayer(engine: Engine, tag: string, { host, folder, epoch, signal }: Build): Promise<HashedFile> {
  const spool = join(folder, randomId());
  const save = async (docker: Docker): Promise<void> => {
    const Labels = { [STORE_LABEL]: host.paths.storeId };
    const container = await docker.createContainer({
      name: containerName(randomId()),
      Image: tag,
      Entrypoint: ['never-started'],
      Labels,
    });
    try {
      await pipeline(await container.export(), createWriteStream(spool), { signal });
    } finally {
      await container.remove({ v: true });
    }
  };
  await engine.request('export the image', save, STEP_TIMEOUT_MS);
  return writeLayer(normalise(await readEntries(spool), epoch), join(folder, randomId()), signal);
}

async function settingsOf(
  { Env, User, ExposedPorts }: ImageConfig,
  layer: HashedFile,
  build: Build,
): Promise<Settings> {
  const tree = await treeOf([layer], build.cache);
  const [wanted = ''] = (User || 'root').split(':');
  const accounts = (await tree.readText('etc/passwd')).split('\n').map((line) => line.split(':'));
  const [user] = accounts.find(([name, , uid]) => name === wanted || uid === wanted) ?? [];
  if (!user) throw new GiltError('bad-recipe', `The Dockerfile's image has no user ${wanted} in /etc/passwd`);
  return { ...foreignSettings({ Env, ExposedPorts }), user };
}
