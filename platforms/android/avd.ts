import { copyFile, mkdir, symlink, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { randomToken } from '../../host/files.js';
import type { Host } from '../../host/host.js';
import { requireProgram, runProgram } from '../../host/programs.js';
import { MiB } from '../../host/units.js';
import type { MachineSpec } from '../../machine/driver.js';
import { type HashedFile, hexOf } from '../../registry/digest.js';
import { AVD_EXTRAS } from '../../registry/formats/avd.js';
import type { Display } from '../../registry/settings.js';
import { ADB } from './adb.js';
import type { Sdk } from './sdk.js';

/** With no files, the emulator makes new disks. */
export type AvdSpec = Pick<MachineSpec, 'files' | 'extras' | 'settings' | 'network' | 'allow' | 'emulate'> & {
  sdk: Sdk;
};

export const AVD_NAME = 'gilt';
/** Inside a machine's folder, whose `home` is the home folder of both the emulator and adb. */
export const AVD_FOLDER = `home/.android/avd/${AVD_NAME}.avd`;
/** Android takes a key at its first boot only, and an image with the Play Store answers to no other. */
export const ADB_KEY = 'home/.android/adbkey';
/** The emulator writes to neither, but to a layer over each with ".qcow2" added to the name. */
export const DISKS = { data: 'userdata-qemu.img', keys: 'encryptionkey.img' } as const;
export const PHONE_DISPLAY: Display = { width: 1080, height: 2400, depth: 24 };

const DENSITIES = [120, 160, 213, 240, 280, 320, 360, 420, 480, 560, 640];
/** The short side of a usual phone, in Android's density-independent pixels. */
const PHONE_WIDTH = 411;

/** Written from the golden's checked settings, since an AVD's own config.ini could name any file of the host. */
export function avdConfig({ settings, sdk }: AvdSpec): string {
  const [, , variant, abi] = sdk.image.path.split(';');
  const { width, height } = settings.display ?? PHONE_DISPLAY;
  const { memory, cpus, disk } = settings.resources;
  return ini({
    AvdId: AVD_NAME,
    'PlayStore.enabled': variant === 'google_apis_playstore',
    'abi.type': abi,
    'disk.dataPartition.size': `${Math.ceil(disk / MiB)}M`,
    'hw.camera.back': 'emulated',
    'hw.camera.front': 'none',
    'hw.cpu.arch': abi === 'x86_64' ? abi : 'arm64',
    'hw.cpu.ncore': cpus,
    'hw.gpu.enabled': 'yes',
    'hw.keyboard': 'yes',
    'hw.lcd.density':
      DENSITIES.find((density) => density >= (Math.min(width, height) * 160) / (PHONE_WIDTH + 1)) ?? 640,
    'hw.lcd.height': height,
    'hw.lcd.width': width,
    'hw.mainKeys': 'no',
    'hw.ramSize': Math.ceil(memory / MiB),
    'hw.sdCard': 'no',
    'image.sysdir.1': `${sdk.image.path.replaceAll(';', '/')}/`,
    'tag.id': variant,
  });
}

/** A new AVD over the golden's disks. */
export async function createAvd(host: Host, folder: string, spec: AvdSpec): Promise<void> {
  const avd = join(folder, AVD_FOLDER);
  await mkdir(avd, { recursive: true });
  await writeFile(join(avd, 'config.ini'), avdConfig(spec));
  if (spec.files.length === 0) return;
  const adbKey = spec.extras[AVD_EXTRAS.adbKey];
  if (adbKey) await copyFile(adbKey.path, join(folder, ADB_KEY));
  for (const [disk, chain] of Object.entries(chainsOf(spec)) as [keyof typeof DISKS, HashedFile[]][]) {
    const names = chain.map(({ digest }) => hexOf(digest));
    for (const { digest, path } of chain) await symlink(path, join(avd, hexOf(digest)));
    // The emulator takes QCOW2 here as it does a raw disk. An empty layer keeps it from ever writing to the golden.
    const create = ['create', '-q', '-f', 'qcow2', '-b', names.at(-1) as string, '-F', 'qcow2', DISKS[disk]];
    await runProgram('qemu-img', create, { env: host.env, cwd: avd });
  }
}

export function chainsOf({
  files,
  extras,
}: Pick<AvdSpec, 'files' | 'extras'>): Record<keyof typeof DISKS, HashedFile[]> {
  const keys = extras[AVD_EXTRAS.keys];
  return { data: files, keys: keys ? [keys] : [] };
}

/** Lets the emulator find the AVD, and an SDK that holds only its system image. It knows the folder as `root`. */
export async function registerAvd(host: Host, folder: string, root: string, { image }: Sdk): Promise<void> {
  const [, target] = image.path.split(';');
  const pointer = ini({ 'avd.ini.encoding': 'UTF-8', path: join(root, AVD_FOLDER), target });
  await writeFile(join(folder, dirname(AVD_FOLDER), `${AVD_NAME}.ini`), pointer);
  await writeFile(join(folder, 'home/.emulator_console_auth_token'), randomToken(), { mode: 0o600 });
  const place = join(folder, 'sdk', ...image.path.split(';'));
  // It takes a folder for an SDK only if that has the first two.
  for (const needed of [
    ...['sdk/platforms', 'sdk/platform-tools', 'tmp'].map((name) => join(folder, name)),
    dirname(place),
  ])
    await mkdir(needed, { recursive: true });
  await symlink(image.folder, place);
  await symlink(requireProgram(ADB, host.env), join(folder, 'sdk/platform-tools/adb'));
}

function ini(values: Record<string, unknown>): string {
  return Object.entries(values)
    .map(([name, value]) => `${name}=${value}\n`)
    .join('');
}
