// The first process of the stand-in's guest, in namespaces of its own: a real adbd, and a way to it from outside.
import { execFileSync, spawn } from 'node:child_process';
import { existsSync } from 'node:fs';
import { connect, createServer } from 'node:net';

if (process.pid !== 1) throw new Error('Its mounts are for namespaces of its own');
const [root, work, hasSu] = process.argv.slice(2);
const mounts = `
  ip link set lo up
  for name in data run mnt; do mount --bind "$2/$name" "$1/$name"; done
  mount --bind "$2/data/media" "$1/storage/emulated/0"
  mount --rbind /dev "$1/dev"
  mount -t proc proc "$1/proc"
  [ "$3" = true ] || mount -t tmpfs none "$1/system/xbin"`;
execFileSync('sh', ['-ec', mounts, 'sh', root, work, hasSu], { stdio: 'inherit' });

const env = ['PATH=/system/bin:/system/xbin', 'ADBD_PORT=5555'];
const adbd = ['/system/bin/env', '-i', ...env, '/usr/lib/android-sdk/platform-tools/adbd'];
spawn('unshare', [`--root=${root}`, ...adbd], { stdio: 'ignore' }).on('exit', () => process.exit(1));

createServer((outside) => {
  const inside = connect(5555, '127.0.0.1').setNoDelay();
  outside.on('error', () => inside.destroy()).pipe(inside);
  inside.on('error', () => outside.destroy()).pipe(outside);
}).listen(`${work}/adbd`);
setInterval(() => existsSync(`${work}/run/off`) && process.exit(0), 50);
