set -eu
work=/work
mkdir -p /cd/sources $work/initrd/bin $work/initrd/modules $work/root
kernel=$(ls /usr/lib/modules)
cp /boot/vmlinuz-* /cd/sources/kernel

cp /usr/bin/busybox $work/initrd/bin
cp /stand-in/initrd.sh $work/initrd/init
modprobe -S "$kernel" -a --show-depends virtio_pci virtio_blk virtio_console virtio_scsi ahci sd_mod sr_mod isofs loop \
  crc32c ext4 vfat nls_cp437 nls_ascii nls_utf8 efivarfs xhci_pci usbhid hid_generic evdev |
  awk '$1 == "insmod" && !seen[$2]++ { printf "%s %03d\n", $2, NR }' |
  while read -r module order; do cp "$module" "$work/initrd/modules/$order.ko.xz"; done
(cd $work/initrd && find . | cpio --quiet -o -H newc) >/cd/sources/initrd

loader() {
  printf '%s\n' "$2" >$work/grub.cfg
  grub-mkstandalone -O x86_64-efi --locales= --fonts= --themes= -o "$1" --modules='part_gpt fat iso9660 efi_gop' \
    --install-modules='normal linux search search_fs_file echo minicmd' "boot/grub/grub.cfg=$work/grub.cfg"
}
start='search --file --set /sources/kernel; linux /sources/kernel console=ttyS0 quiet mitigations=off panic=-1 tsc=reliable no_timer_check'
loader /cd/sources/bootmgfw.efi "$start; initrd /sources/initrd; boot"
loader $work/bootx64.efi "echo Press any key to boot from CD or DVD
set timeout_style=hidden
set timeout=5
menuentry none { exit; }
menuentry setup --hotkey=x { $start setup; initrd /sources/initrd; }"
mkfs.vfat -C /cd/efisys.bin 2880 >/dev/null
mmd -i /cd/efisys.bin EFI EFI/BOOT
mcopy -i /cd/efisys.bin $work/bootx64.efi ::EFI/BOOT/BOOTX64.EFI

tar -c -C / --exclude=usr/lib/modules --exclude=usr/share --exclude=usr/lib/grub bin etc lib lib64 opt sbin stand-in usr |
  tar -x -C $work/root
cd $work/root
mkdir -p dev proc sys run tmp var/tmp media c/ProgramData c/Windows/Panther c/Users/user
for program in powershell conhost reg pnputil sc msiexec schtasks powercfg net cscript taskkill cmd; do
  ln -s /stand-in/programs.sh usr/bin/$program.exe
done
ln -s /stand-in/programs.sh usr/sbin/shutdown
ln -s /usr/bin/busybox usr/sbin/hwclock
cp usr/bin/sleep usr/bin/explorer
# Windows' paths are relative ones here.
for place in . c/Users/user; do ln -s /c $place/C:; done
ln -s /dev/ttyS0 COM1
mke2fs -q -t ext4 -d . /cd/sources/system.img 700M
rm -r $work
