import { readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { openHost } from '../../../host/host.js';
import { GiB, MiB } from '../../../host/units.js';
import { withLease } from '../../../images/leases.js';
import { openWorkspace } from '../../../images/workspace.js';
import { openContext } from '../../../overlays/context.js';
import { findGolden } from '../../../overlays/goldens.js';
import { MAX_DISKS } from '../../../platforms/qemu/chain.js';
import { mergeLayers } from '../../../platforms/qemu/merge.js';
import { hashFile } from '../../../registry/digest.js';
import { scratch } from '../../support/files.js';
import { run } from '../../support/programs.js';
import { aptRepository, serveFiles } from '../../support/servers.js';
import { openStore, recipeFile, sh } from '../../support/system.js';

const store = await openStore({ name: 'adoption' });
const { images, overlays } = store.gilt;
const host = openHost({ ...process.env, ...store.env });

/** Debian with cloud-init and QEMU's agent. After the reboot, a step inside the VM takes all of gilt's out again. */
const CLOUD_IMAGE = `
name: cloud
platform: linux-qemu
from: { debian: trixie }
resources: { memory: 768M, cpus: 1, disk: 2G }
steps:
  - packages: cloud-init cloud-guest-utils sudo grub-efi-amd64-bin mtools libcap2-bin
  - name: Make an EFI system partition, and keep cloud-init still until the disk is handed over
    run: |
      printf 'search --label gilt-root --set root\\nconfigfile /boot/grub/grub.cfg\\n' >/tmp/grub.cfg
      grub-mkstandalone -O x86_64-efi --modules='part_msdos ext2' --locales= --themes= --fonts= -o /tmp/BOOTX64.EFI boot/grub/grub.cfg=/tmp/grub.cfg
      mformat -i /esp -C -T 32768 ::
      mmd -i /esp EFI EFI/BOOT
      mcopy -i /esp /tmp/BOOTX64.EFI ::EFI/BOOT
  - run: |
      python3 -c 'import os; open("/a \\"b", "w"); os.setxattr("/a \\"b", "user.raw", b"\\xff\\0\\n")'
      cp /bin/true /capable && setcap cap_setuid+ep /capable
  - reboot
  - run: |
      python3 -c 'import os; assert os.getxattr("/a \\"b", "user.raw") == b"\\xff\\0\\n"'
      getcap /capable | grep cap_setuid=ep
      cat /sys/class/dmi/id/product_serial >/made-in
      find /usr/lib -name '*gilt*' -prune -exec rm -r {} +
      rm -r /etc/gilt /etc/profile.d/gilt.sh /etc/systemd/network/50-gilt.network
`;

describe('a foreign disk', () => {
  async function foreignDisk() {
    await images.create(recipeFile(CLOUD_IMAGE), { warm: false });
    const { path, files, promise } = await images.info('cloud');
    expect([files.length, promise]).toEqual([2, 'pinned-inputs']);
    return path;
  }

  it('gets its user and agent from cloud-init, grows, takes packages, reboots and resets', async () => {
    const folder = scratch();
    await run(folder, 'qemu-img convert -O vmdk "$1" cloud.vmdk', await foreignDisk());
    const { url } = await serveFiles((path) => join(folder, path));
    const recipe = recipeFile(`
name: adopted
from: { disk: ${url}/cloud.vmdk }
user: ada
resources: { memory: 768M, cpus: 1, disk: 3G }
steps:
  - copy: { from: ${aptRepository({ Package: 'tool', Version: '1', files: { 'usr/bin/tool': '#!/bin/sh\necho tool' } })}, to: /srv/apt }
  - run: |
      rm /etc/apt/sources.list.d/*
      echo 'deb [trusted=yes] file:/srv/apt stable main' >/etc/apt/sources.list
      cat /proc/sys/kernel/random/boot_id >/boots
  - packages: tool
  - reboot
  - { run: cat /proc/sys/kernel/random/boot_id >>/boots; test "$TOKEN" = "$(cat /run/secrets/TOKEN)", secrets: TOKEN }
`);
    await images.create(recipe, { secrets: { TOKEN: 'only for the step' } });
    const { base } = JSON.parse(readFileSync(join(dirname(recipe), 'recipe.lock.json'))).builds['linux-qemu/amd64'];
    expect(base.digest).toBe((await hashFile(join(folder, 'cloud.vmdk'))).digest);
    expect((await images.info('adopted')).promise).toBe('pinned-inputs');

    await using overlay = await overlays.start('adopted');
    await sh(overlay, 'sudo rm /boots');
    await overlay.reset();
    const facts = `id -un; sudo -n id -un; cat /made-in; tool; sort -u /boots | wc -l; cat /var/lib/cloud/data/instance-id
      sudo grep -l gilt-adopt /var/lib/cloud/instance/scripts/runcmd`;
    expect((await sh(overlay, facts)).split('\n')).toEqual([
      'ada',
      'root',
      'gilt-build',
      'tool',
      '2',
      'gilt',
      expect.stringContaining('runcmd'),
    ]);
    expect(Number(await sh(overlay, 'echo $(($(stat -fc "%b * %S" /)))'))).toBeGreaterThan(2.5 * GiB);
  });

  it("boots on the hardware that its recipe describes, is adopted through QEMU's agent, and is committed flat once its chain is full", async () => {
    const folder = scratch();
    const context = openContext(host.env);
    await run(folder, 'qemu-img convert -O raw "$1" disk.raw', await foreignDisk());
    await run(
      folder,
      'echo "write /dev/null /etc/cloud/cloud-init.disabled" | /sbin/debugfs -w -f - "disk.raw?offset=$1"',
      `${MiB}`,
    );
    await addEfiPartition(folder, context);
    const recipe = `{ name: efi, from: { disk: ${folder}/disk.raw }, hardware: { firmware: uefi, disk_bus: sata, nic: e1000 }, resources: { memory: 768M, cpus: 1, disk: 2064M } }`;
    await images.create(recipeFile(recipe), { warm: false });

    await withLease(context, async (lease) => {
      await using workspace = await openWorkspace(context, {});
      const golden = await findGolden(context, 'efi', lease);
      let tall = golden;
      while (tall.files.length < MAX_DISKS) {
        const files = context.store.filesOf(tall);
        const empty = await mergeLayers(
          files.map(({ path }) => path),
          files,
          golden.settings.resources.disk,
          workspace,
        );
        tall = await context.store.add(golden, [...files, empty], lease);
      }
      await context.store.setName('efi', tall, { description: '' });
    });
    await using overlay = await overlays.start('efi');
    await overlay.reset();
    const facts =
      'id -un; ls -d /sys/firmware/efi; lsblk -dno TRAN /dev/sda; basename $(readlink /sys/class/net/e*/device/driver); echo kept >note; ls /var/lib/cloud/instance 2>/dev/null || true';
    expect(await sh(overlay, facts)).toBe('user\n/sys/firmware/efi\nsata\ne1000');
    await overlay.exec(['sudo', 'systemctl', 'poweroff']).catch(() => {});
    await expect.poll(async () => (await overlay.info()).status, { timeout: 300_000 }).toBe('stopped');
    await overlay.commit('flat');
    expect((await images.info('flat')).files).toHaveLength(2);
    await using flat = await overlays.start('flat', { cold: true });
    expect(await sh(flat, 'cat note')).toBe('kept');
  });
});

/** Appends the image's /esp to disk.raw as a second partition, and wipes the code that a BIOS would run. */
async function addEfiPartition(folder, { store: local }) {
  const { steps } = await local.attachments((await local.entryOf('cloud')).source);
  const layer = join(host.paths.cache, 'steps', steps.find(({ title }) => title.includes('EFI')).digest.slice(7));
  const entry = Buffer.alloc(16);
  entry[4] = 0xef;
  entry.writeUInt32LE((2 * GiB) / 512, 8);
  entry.writeUInt32LE(32768, 12);
  writeFileSync(join(folder, 'entry'), entry);
  const script = `tar -xOf "$1" esp >>disk.raw; truncate -s 2064M disk.raw
    dd if=entry of=disk.raw bs=1 seek=462 conv=notrunc; dd if=/dev/zero of=disk.raw bs=440 count=1 conv=notrunc`;
  await run(folder, script, layer);
}
