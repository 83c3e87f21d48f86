# Reads a root file system as a tar and writes a bootable QCOW2 disk, with no loop device. $1 is its size in MiB.
# The identifiers are fixed so that equal files give an equal disk.
uuid=6a1f0c7e-5b0d-4c53-9e1a-67696c740001
cd /var/tmp
truncate --size "$1M" disk.raw
printf 'label: dos\nlabel-id: 0x67696c74\nstart=2048, type=83, bootable\n' | sfdisk --quiet disk.raw
LC_ALL=C.UTF-8 mke2fs -q -t ext4 -L gilt-root -U $uuid -m 1 -d - \
  -E "offset=1048576,hash_seed=$uuid,assume_storage_prezeroed=1,nodiscard" disk.raw "$(($1 - 1))M" >&2
if [ -d attributes ]; then
  # debugfs reports a failed command only in words. Its first line is its version.
  (cd attributes && debugfs -w -f script '../disk.raw?offset=1048576' 2>&1 >/dev/null) | sed 1d | { ! grep . >&2; } || exit
fi

# GRUB's first stage loads the rest from sector 1, in the gap before the partition.
grub-mkimage --format i386-pc --prefix '(hd0,msdos1)/boot/grub' --output core.img \
  biosdisk part_msdos ext2 linux normal smbios test
dd if=/usr/lib/grub/i386-pc/boot.img of=disk.raw bs=440 count=1 conv=notrunc status=none
dd if=core.img of=disk.raw bs=512 seek=1 conv=notrunc status=none

qemu-img convert -f raw -O qcow2 disk.raw disk.qcow2
# What is deleted before the container ends is never written to the host's disk.
rm disk.raw
cat disk.qcow2
rm disk.qcow2
