import { readFileSync, statSync } from 'node:fs';
import { expect, it } from 'vitest';
import { scratch } from '../../support/files.js';
import { lendHello } from '../../support/lending.js';
import { run } from '../../support/programs.js';
import { openStore, sh } from '../../support/system.js';

const store = await openStore({ name: 'commits' });
const { images, overlays } = store.gilt;

/** Each write has a mark of its own, in its data and in its file's name. It prints the marks of which anything is left. */
const CHURN = String.raw`
  srand 16;
  mkdir "/srv/churn"; chdir "/srv/churn";
  # A mark has 16 bytes, so that none lies across two blocks.
  my ($count, @files) = (10_000_000_000);
  sub mark { "MARK" . $count++ . "." }
  sub fill { my ($mode, $name, $size) = @_; open my $file, $mode, $name or die $!; print $file mark() x $size }
  for my $round (1 .. 1200) {
    my $index = int rand @files;
    my $action = @files < 5 ? 0 : int rand 10;
    if ($action < 4) { push @files, mark() . "x" x rand 80; fill(">", $files[-1], rand 3000) }
    elsif ($action == 4) { fill("+<", $files[$index], rand 3000) }
    elsif ($action == 5) { truncate $files[$index], 16 * int rand 1 + (-s $files[$index]) / 16 }
    elsif ($action == 6) { my $name = mark(); rename $files[$index], $name; $files[$index] = $name }
    elsif ($action == 7) { my $name = mark(); symlink mark(), $name; syscall 162 if rand() < 0.1; unlink $name }
    else { unlink splice @files, $index, 1 }
    syscall 162 if $round % 100 == 0;
  }
  # Deleted while it is open, and space that is set aside over what was deleted.
  fill(">", "open", 5000); open my $held, "<", "open"; syscall 162; unlink "open";
  if (!fork) { close STDOUT; close STDERR; sleep 7000 }
  system "fallocate", "-l", "4M", "reserved";
  my %left = map { $_ => 1 } map { local $/; open my $file, "<", $_; ($_ . <$file>) =~ /MARK\d+\./g } @files;
  print join "\n", sort keys %left;`;

const flatten = (folder, { path }) =>
  run(folder, 'qemu-img convert -O raw "$1" raw; /sbin/e2fsck -fp "raw?offset=1048576" || [ $? = 1 ]', path);

it('leaves out what was deleted or overwritten, the machine id and the host keys, and gives the overlay those back', async () => {
  await lendHello(store, 'vm', 'linux-qemu');
  await using overlay = await overlays.start('vm');
  await sh(
    overlay,
    'mkdir -p /etc/ssh; (umask 77; echo HOST-KEY >/etc/ssh/ssh_host_ed25519_key); head -c 10000000 /dev/urandom >/srv/noise',
  );
  const identity = 'cat /etc/machine-id /etc/ssh/ssh_host_ed25519_key; stat -c %a /etc/machine-id /etc/ssh/*';
  const before = await sh(overlay, identity);
  await overlay.commit('plain');
  expect(await sh(overlay, identity)).toBe(before);
  expect(statSync((await images.info('plain')).path).size).toBeLessThan(13_000_000);

  const left = `${(await overlay.exec(['perl', '-e', CHURN])).stdout}`.split('\n');
  const sums = await sh(overlay, 'cd /srv/churn; md5sum * | sort');
  await overlay.commit('churned');
  const info = await images.info('churned');
  const layer = readFileSync(info.path, 'latin1');
  const found = new Set(layer.match(/MARK\d{11}\./g));
  expect(left.length).toBeGreaterThan(100);
  expect([...found].sort()).toEqual(left);
  expect([layer.includes('HOST-KEY'), layer.includes('ssh_host_ed25519'), layer.includes(before.slice(0, 32))]).toEqual(
    [false, false, false],
  );
  const folder = scratch();
  // All that there is to repair is the file that was deleted while it was open.
  const repairs = (await flatten(folder, info)).split('\n').filter((line) => !/orphan|^CLEARED|^$/i.test(line));
  expect(repairs).toEqual([expect.stringMatching(/ files .* blocks$/)]);
  expect(
    await run(folder, '/sbin/debugfs -R "rdump /srv/churn ." "raw?offset=1048576"; cd churn; md5sum * | LC_ALL=C sort'),
  ).toBe(sums);
});

it('commits a disk that has become read-only, once it is told to keep the identity', async () => {
  await using overlay = await overlays.start('vm');
  await sh(overlay, 'echo WORK-TO-SAVE >/srv/work; sync; echo u >/proc/sysrq-trigger; until ! touch /srv; do :; done');
  await expect(overlay.commit('saved')).rejects.toMatchObject({ hint: expect.stringContaining('--keep-identity') });
  await overlay.commit('saved', { keepIdentity: true });
  expect(readFileSync((await images.info('saved')).path).includes('WORK-TO-SAVE')).toBe(true);
});
