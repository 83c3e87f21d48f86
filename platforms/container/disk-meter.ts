import { existsSync } from 'node:fs';
import type Docker from 'dockerode';
import { randomId } from '../../host/files.js';
import type { Host } from '../../host/host.js';
import type { DiskMeter } from '../../machine/driver.js';
import { type Container, createContainer, removeContainer } from './container.js';
import { frames, ifFound, OWN_PODMAN } from './engine.js';
import { attachTo, helperLayers, helperOptions } from './helper-image.js';

/** Sums the blocks of the files in a folder, each once. A task may move them meanwhile, so failures count nothing. */
const COUNT_BLOCKS = `
  my ($total, %seen);
  for (my @folders = '/layer'; my $folder = pop @folders;) {
    opendir my $entries, $folder or next;
    for my $name (grep { !/^\\.\\.?\\z/ } readdir $entries) {
      my (undef, $inode, undef, $links, @more) = lstat "$folder/$name" or next;
      push @folders, "$folder/$name" if -d _;
      $total += $more[-1] * 512 if $links == 1 || !$seen{$inode}++;
    }
  }
  print $total + 0`;

/** Engines have a quota only on a few file systems, so gilt asks them how large a layer has grown. */
export function containerMeter(host: Host, find: (folder: string) => Promise<Container | undefined>): DiskMeter {
  return {
    async written(folder, suspect) {
      const container = await find(folder);
      const sized = { size: true } as Docker.ContainerInspectOptions;
      const found = await container?.ask('measure', (asked) => ifFound(asked.inspect(sized)));
      if (!container || !found?.State.Running) return undefined;
      const { SizeRw = 0, GraphDriver } = found as { SizeRw?: number; GraphDriver?: { Data?: object } };
      const { UpperDir: layer } = (GraphDriver?.Data ?? {}) as { UpperDir?: string };
      // An engine counts the holes of a sparse file too.
      return (SizeRw > suspect && layer && (await countBlocks(host, container, layer))) || SizeRw;
    },

    async home(folder) {
      const engine = (await find(folder))?.engine;
      if (engine?.address === OWN_PODMAN) return host.paths.data;
      if (!engine?.address.startsWith('unix://')) return undefined;
      // Docker Desktop keeps its layers in a VM, whose disk is a file among the user's.
      const { folder: own } = await engine.facts();
      return existsSync(own) ? own : host.paths.data;
    },

    async stop(folder) {
      await (await find(folder))?.ask('stop', (running) => running.kill());
    },
  };
}

/** In a helper, since only the engine may read its layers. */
async function countBlocks(host: Host, { engine, name }: Container, layer: string): Promise<number | undefined> {
  const [layers, meter] = [await helperLayers(host), `${name}-meter-${randomId()}`];
  if (!layers) return undefined;
  const config = {
    Binds: [`${layer}:/layer:ro`],
    CapAdd: ['DAC_READ_SEARCH'],
    SecurityOpt: ['label=disable'],
    AutoRemove: true,
  };
  try {
    const helper = await createContainer(host, engine, layers, {
      ...helperOptions(['-e', COUNT_BLOCKS], config),
      name: meter,
    });
    const stream = await attachTo(engine, meter, { stdin: false });
    const count = async (): Promise<number> => {
      await helper.start();
      let text = '';
      for await (const { isError, data } of frames(stream)) if (!isError) text += data;
      return Number(text);
    };
    return await engine.request('measure the container', count).finally(() => stream.destroy());
  } finally {
    await removeContainer(engine, meter);
  }
}
