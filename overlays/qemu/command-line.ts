import { GiltError } from '../../host/errors.js';
import type { Accelerator, Qemu } from '../../host/qemu.js';
import { MiB } from '../../host/units.js';
import type { Hardware as Devices, Display } from '../../registry/settings.js';
import { type Uplink, uplinkArguments } from './network.js';
import { QEMU_AGENT_SOCKET } from './qemu-agent.js';

export const LANE_COUNT = 16;
export const TOP_NODE = 'top';

const DISK_BUSES: Record<Devices['disk_bus'], { controller: string[]; disk(index: number): string }> = {
  virtio: { controller: [], disk: () => 'virtio-blk-pci' },
  sata: { controller: ['-device', 'ich9-ahci,id=disks'], disk: (index) => `ide-hd,bus=disks.${index}` },
  scsi: { controller: ['-device', 'virtio-scsi-pci,id=disks'], disk: () => 'scsi-hd,bus=disks.0' },
};
/** The limits of Linux's driver for the Cirrus card, which is QEMU's only one that it runs at 16 bits. */
const CIRRUS = { widthStep: 8, maxWidth: 2040, maxHeight: 1024 };

/** All that a saved machine must find unchanged when it wakes. */
export interface Hardware {
  qemu: Qemu;
  memory: number;
  cpus: number;
  display: Display | undefined;
  uplink: Uplink;
  devices: Devices;
  /** The file of the UEFI firmware, where the disk needs that. */
  uefi: string | undefined;
}

/** Two ways for a disk from elsewhere to get a script that installs gilt's agent. */
export interface Adoption {
  /** A folder that cloud-init finds as a disk. */
  seed: string;
  /** For QEMU's guest agent. */
  script: string;
}

export interface Launch {
  hardware: Hardware;
  /** From the base up to the writable top. */
  disks: string[];
  /** A `shared` file receives the guest's memory. Any other is mapped copy-on-write. */
  ram?: { file: string; shared: boolean };
  /** Tells the guest not to start its services. */
  forBuild?: boolean;
  adoption?: Adoption;
}

/** The devices alone. They are part of a warm state's key, so a change here makes new warm states. */
export function hardwareArguments({ qemu, memory, cpus, display, uplink, devices, uefi }: Hardware): string[] {
  const lanes = Array.from({ length: LANE_COUNT }, (_, index) => LANE_COUNT - 1 - index);
  return [
    ...['-nodefaults', '-no-user-config', '-display', 'none'],
    ...['-machine', 'q35,sata=off,smbus=off,vmport=off', ...processorArguments(qemu.accelerator)],
    ...['-smp', `${cpus}`, '-m', `${mebibytes(memory)}`],
    ...(uefi ? ['-drive', `if=pflash,format=raw,readonly=on,file=${uefi.replaceAll(',', ',,')}`] : []),
    ...DISK_BUSES[devices.disk_bus].controller,
    ...['-device', `${DISK_BUSES[devices.disk_bus].disk(0)},drive=${TOP_NODE},bootindex=0,werror=report,rerror=report`],
    ...['-device', 'virtio-rng-pci', '-device', 'pvpanic', '-serial', 'chardev:console'],
    ...['-device', `virtio-serial-pci,max_ports=${LANE_COUNT + 2}`],
    ...lanes.flatMap((lane) => ['-device', `virtserialport,chardev=lane${lane},name=gilt.${lane}`]),
    // A boot loader may be set up for a screen, and fail without one.
    ...(display ? ['-device', graphicsCard(display), '-device', 'virtio-tablet-pci'] : ['-device', 'VGA,vgamem_mb=4']),
    ...uplinkArguments(uplink, devices.nic),
  ];
}

export function commandLine(
  { hardware, disks, ram, forBuild, adoption }: Launch,
  socketPath: (name: string) => string,
  logFile: string,
): string[] {
  const listener = (id: string, name: string): string[] => [
    '-chardev',
    `socket,id=${id},path=${socketPath(name)},server=on,wait=off`,
  ];
  return [
    ...hardwareArguments(hardware),
    ...disks.flatMap((file, index) => ['-blockdev', JSON.stringify(diskNode(file, index, disks.length))]),
    ...(ram ? memoryArguments(hardware, ram) : []),
    ...['-chardev', `file,id=console,append=on,path=${logFile.replaceAll(',', ',,')}`],
    ...[...listener('qmp', 'qmp'), '-mon', 'chardev=qmp,mode=control'],
    ...Array.from({ length: LANE_COUNT }, (_, lane) => listener(`lane${lane}`, `${lane}`)).flat(),
    ...(hardware.display ? ['-vnc', `unix:${socketPath('screen')}`] : []),
    ...(forBuild ? ['-smbios', 'type=1,serial=gilt-build'] : []),
    ...(adoption ? [...listener('qga', QEMU_AGENT_SOCKET), ...adoptionArguments(adoption, hardware)] : []),
    // Until the guest is up, a reboot means that its boot failed.
    ...['-no-reboot', '-boot', 'reboot-timeout=0'],
  ];
}

/** A task's disk is thrown away, so the guest's flushes need not reach the host's. */
export function writableNode(name: string, file: string, backing: string | null): object {
  const options = { cache: { 'no-flush': true }, discard: 'unmap' };
  return {
    driver: 'qcow2',
    'node-name': name,
    ...options,
    file: { driver: 'file', filename: file, ...options },
    backing,
  };
}

/** Each layer is told its backing layer, so that QEMU never follows a name in a disk's header. */
function diskNode(file: string, index: number, count: number): object {
  const backing = index === 0 ? null : `layer${index - 1}`;
  if (index === count - 1) return writableNode(TOP_NODE, file, backing);
  return {
    driver: 'qcow2',
    'node-name': `layer${index}`,
    'read-only': true,
    file: { driver: 'file', filename: file },
    backing,
  };
}

function processorArguments(accelerator: Accelerator): string[] {
  if (accelerator !== 'tcg') return ['-accel', accelerator, '-cpu', 'host'];
  return [
    // The code cache would grow to 1 GB without a limit.
    ...['-accel', 'tcg,tb-size=256'],
    // x86-64-v2, which current software assumes.
    ...['-cpu', 'qemu64,+ssse3,+sse4.1,+sse4.2,+popcnt,-svm'],
    // Read by guest/vm/boot/grub/grub.cfg.
    ...['-smbios', 'type=1,sku=gilt-emulated'],
  ];
}

export function checkDisplay({ width, height, depth }: Display): void {
  const { widthStep, maxWidth, maxHeight } = CIRRUS;
  if (depth === 24 || (width % widthStep === 0 && width <= maxWidth && height <= maxHeight)) return;
  throw new GiltError(
    'bad-recipe',
    `At depth 16 a VM's screen can be at most ${maxWidth}x${maxHeight}, with a width that ${widthStep} divides, not ${width}x${height}`,
  );
}

function graphicsCard({ width, height, depth }: Display): string {
  return depth === 16 ? 'cirrus-vga' : `virtio-vga,xres=${width},yres=${height}`;
}

/** These come last, so that the other devices have the addresses that they will have in later boots. */
function adoptionArguments({ seed }: Adoption, { devices }: Hardware): string[] {
  const folder = { driver: 'vvfat', dir: seed, label: 'CIDATA', 'read-only': true };
  // A SATA disk cannot be read-only, so the seed gets a layer that is thrown away.
  const drive = `if=none,id=seed,snapshot=on,file=json:${JSON.stringify(folder).replaceAll(',', ',,')}`;
  return [
    ...['-device', 'virtserialport,chardev=qga,name=org.qemu.guest_agent.0'],
    ...['-drive', drive, '-device', `${DISK_BUSES[devices.disk_bus].disk(1)},drive=seed`],
  ];
}

function memoryArguments({ qemu, memory }: Hardware, { file, shared }: NonNullable<Launch['ram']>): string[] {
  const [major = 0, minor = 0] = /(\d+)\.(\d+)/.exec(qemu.release)?.slice(1).map(Number) ?? [];
  // Before 8.2 QEMU opens the file for writing even when it maps it privately.
  const readOnly = !shared && major * 100 + minor >= 802 ? { readonly: true, rom: 'off' } : {};
  const backend = {
    'qom-type': 'memory-backend-file',
    id: 'ram',
    size: mebibytes(memory) * MiB,
    'mem-path': file,
    share: shared,
  };
  return [
    '-object',
    JSON.stringify({ ...backend, ...readOnly }),
    '-machine',
    'memory-backend=ram',
    ...(shared ? [] : ['-incoming', 'defer']),
  ];
}

function mebibytes(bytes: number): number {
  return Math.ceil(bytes / MiB);
}
