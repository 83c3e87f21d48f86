import type { Command } from 'commander';
import { formatSize } from '../../host/units.js';
import type { PoolInfo } from '../../overlays/types.js';
import { type MachineFlags, startOptions, wholeNumber, withHardwareFlags } from '../flags.js';
import { onRun } from '../session.js';
import { listing, shortDigest } from '../text.js';

export function addPoolCommands(program: Command): void {
  const pool = program
    .command('pool')
    .description(
      'keep pools of standbys, which are machines started in advance so that starts and resets need not wait',
    );

  const set = withHardwareFlags(
    pool.command('set').description('keep a number of standby machines ready for an image'),
  );
  set
    .argument('<image>', 'the image to keep standbys of')
    .argument('<count>', 'the number of standbys; 0 removes the pool', wholeNumber);
  onRun(set, async ({ gilt, call, report }, image: string, count: number, flags: MachineFlags) => {
    const info = await gilt.pools.set(image, count, { ...startOptions(flags), ...call });
    await report(info, count === 0 ? `${image} has no pool now` : describe([info]));
  });

  onRun(
    pool.command('list', { isDefault: true }).description('list the pools, and how many standbys each has ready'),
    async ({ gilt, report }) => {
      const infos = await gilt.pools.list();
      await report(infos, describe(infos));
    },
  );
}

function describe(infos: PoolInfo[]): string {
  return listing('IMAGE READY DIGEST MEMORY CPUS NETWORK PROBLEM', infos, ({ image, ready, size, ...pool }) => [
    ...[image, `${ready}/${size}`, shortDigest(pool.digest ?? '')],
    ...[pool.memory ? formatSize(pool.memory) : '', `${pool.cpus ?? ''}`, pool.network ?? '', pool.error ?? ''],
  ]);
}
