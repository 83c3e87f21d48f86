import { existsSync } from 'node:fs';
import { chmod, copyFile, mkdir, rm, symlink, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { execa } from 'execa';
import { debianMirror } from '../../../builders/packages/mirrors.js';
import { packageFile } from '../../../host/package-files.js';

const STAND_INS = 'am cmd getprop input locksettings pm screencap settings svc sync'.split(' ');

/** A file system with Debian's builds of Android's own adbd, shell and tools, and stand-ins for its framework's commands. */
export async function makeGuestRoot(root) {
  const mirror = [debianMirror(process.env) ?? []].flat();
  await mkdir(root);
  // As a tar, so that whoever runs the tests owns the files.
  await execa('mmdebstrap', ['--variant=extract', '--include=adbd,mksh,toybox,coreutils', 'trixie', '-', ...mirror], {
    timeout: 900_000,
  }).pipe('tar', ['-x', '--no-same-owner', '--exclude=./dev/*', '-C', root]);
  const at = (path) => join(root, path);
  const link = (target, path) => rm(at(path), { force: true }).then(() => symlink(target, at(path)));
  for (const folder of 'system/bin system/xbin data run mnt proc dev storage/emulated/0'.split(' '))
    await mkdir(at(folder), { recursive: true });
  for (const name of ['lib', 'lib64']) if (!existsSync(at(name))) await link(`usr/${name}`, name);
  await link('system/bin', 'bin');
  await link('/storage/emulated/0', 'sdcard');
  const { stdout: toys } = await execa('unshare', ['--map-root-user', `--root=${root}`, '/usr/bin/toybox']);
  for (const toy of toys.trim().split(/\s+/)) await link('/usr/bin/toybox', `system/bin/${toy}`);
  await link('/usr/bin/mksh', 'system/bin/sh');
  // Android's toybox has it, and Debian's does not.
  await link('/usr/bin/tr', 'system/bin/tr');
  await copyFile(packageFile('test/platforms/android/stand-in/android.sh'), at('system/android.sh'));
  await chmod(at('system/android.sh'), 0o755);
  for (const name of STAND_INS) await link('/system/android.sh', `system/bin/${name}`);
  await link('/system/android.sh', 'system/xbin/su');
  await rm(at('system/bin/su'));
  // A user namespace has one id to give. adbd takes the first name for it.
  await writeFile(at('etc/passwd'), 'shell:x:0:0::/:/bin/sh\nroot:x:0:0::/:/bin/sh\n');
  await writeFile(at('etc/group'), 'root:x:0:\nshell:x:0:\n');
}
