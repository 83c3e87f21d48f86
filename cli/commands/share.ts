import { text } from 'node:stream/consumers';
import { type Command, Option } from 'commander';
import type { ExportFormat } from '../../api/export.js';
import type { PullOptions, PushOptions, Transfer } from '../../api/share.js';
import { GiltError } from '../../host/errors.js';
import { formatSize } from '../../host/units.js';
import type { ConnectOptions } from '../../registry/remote/connection.js';
import { EXIT_FAILURE } from '../exit.js';
import { withConnectFlags, withKvmFlag } from '../flags.js';
import { ask } from '../questions.js';
import { onRun, type Session } from '../session.js';
import { shortDigest, table } from '../text.js';

interface ImportFlags {
  name?: string;
  platform?: string;
  cuaBench?: boolean;
  force?: boolean;
}

export function addSharing(image: Command): void {
  const push = withConnectFlags(
    image.command('push <image> <reference>').description('publish an image to an OCI registry'),
  );
  push.addOption(
    new Option('--as <format>', 'its format there').choices(['gilt', 'container-disk', 'lume']).default('gilt'),
  );
  onRun(
    push,
    async ({ gilt, call, report }, name: string, reference: string, { as, plainHttp, caFile }: PushOptions) => {
      const result = await gilt.images.push(name, reference, { as, plainHttp, caFile, ...call });
      tellBytes(call, 'Sent', result);
      await report(result, result.reference);
    },
  );

  const pull = withKvmFlag(
    withConnectFlags(image.command('pull <reference>').description('get an image from an OCI registry')),
  )
    .option('--name <name>', "name it this instead of the repository's last part")
    .option('--warm', 'also get it ready for a quick first start');
  onRun(
    pull,
    async (
      { gilt, call, report },
      reference: string,
      { name, warm, kvm, plainHttp, caFile }: PullOptions & { kvm: boolean },
    ) => {
      const result = await gilt.images.pull(reference, { name, warm, emulate: !kvm, plainHttp, caFile, ...call });
      tellBytes(call, 'Received', result);
      await report(result, `${result.name} ${result.digest}`);
    },
  );

  const tags = withConnectFlags(image.command('tags <repository>').description("list a repository's tags"));
  onRun(tags, async ({ gilt, call, report }, repository: string, { plainHttp, caFile }: ConnectOptions) => {
    const found = await gilt.registries.tags(repository, { plainHttp, caFile, ...call });
    await report(found, found.join('\n'));
  });

  const exporter = image
    .command('export <image> <file>')
    .description('write an image as an archive, a disk or a Lume bundle');
  const formats = ['oci', 'gilt', 'container-disk', 'qcow2', 'raw', 'lume'];
  exporter.addOption(new Option('--as <format>', 'by default as the extension says, and else oci').choices(formats));
  exporter.option('--force', 'replace the file if it exists');
  onRun(
    exporter,
    async (
      { gilt, call, report },
      name: string,
      file: string,
      { as, force }: { as?: ExportFormat; force?: boolean },
    ) => {
      const result = await gilt.images.export(name, file, { as, force, ...call });
      await report(result, result.path);
    },
  );

  const importer = image
    .command('import [source]')
    .description('add an archive, a disk or a Lume bundle to the store')
    .option('--name <name>', 'name it this')
    .option('--platform <platform>', 'what a bare disk holds')
    .option('--cua-bench', 'adopt all images of cua-bench')
    .option('--force', 'with --cua-bench, replace names that are taken');
  onRun(importer, importImages);
}

export function addLoginCommands(program: Command): void {
  const login = withConnectFlags(
    program.command('login <registry>').description("keep a registry's password where Docker does"),
  )
    .option('-u, --username <name>', 'the account')
    .option('--password-stdin', 'read the password or token from standard input');
  onRun(
    login,
    async (
      { gilt, call, report },
      registry: string,
      flags: ConnectOptions & { username?: string; passwordStdin?: boolean },
    ) => {
      const hint = 'Pass --username and --password-stdin.';
      if (flags.passwordStdin && !flags.username) throw new GiltError('usage', '--password-stdin needs --username');
      const username = flags.username ?? (await ask('Username:', hint, call.signal)).trim();
      const password = flags.passwordStdin
        ? (await text(process.stdin)).replace(/[\r\n]+$/, '')
        : await ask('Password:', hint, call.signal, { isSecret: true });
      const result = await gilt.registries.login(
        registry,
        { username, password },
        { plainHttp: flags.plainHttp, caFile: flags.caFile, ...call },
      );
      await report(result, `Logged in to ${result.registry}. The password is kept by ${result.stored_in}`);
    },
  );

  onRun(
    program.command('logout <registry>').description("forget a registry's password"),
    async ({ gilt, report }, registry: string) => {
      const result = await gilt.registries.logout(registry);
      await report(result, `${result.removed ? 'Logged out of' : 'Was not logged in to'} ${result.registry}`);
    },
  );
}

async function importImages(
  { gilt, call, report }: Session,
  source: string | undefined,
  { name, platform, cuaBench, force }: ImportFlags,
): Promise<void> {
  if (cuaBench ? (source ?? name ?? platform) !== undefined : source === undefined)
    throw new GiltError('usage', 'Name what to import, or pass --cua-bench with no source, name or platform');
  if (source !== undefined) {
    const result = await gilt.images.import(source, { name, platform, ...call });
    return report(result, `${result.name} ${result.digest}`);
  }
  const results = await gilt.images.importCuaBench({ force, ...call });
  const rows = results.map((image) => [
    image.name,
    image.status,
    image.digest ? shortDigest(image.digest) : (image.reason ?? ''),
  ]);
  await report(
    results,
    rows.length > 0 ? table([['NAME', 'STATUS', 'DETAIL'], ...rows]) : 'cua-bench has no images here.',
  );
  if (results.some(({ status }) => status === 'failed')) process.exitCode = EXIT_FAILURE;
}

function tellBytes({ onProgress }: Session['call'], verb: string, { transferred_bytes }: Transfer): void {
  onProgress({ type: 'notice', message: `${verb} ${formatSize(transferred_bytes)}.` });
}
