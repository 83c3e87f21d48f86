# The windowsPE pass.
. /stand-in/common.sh
mount_all
answers=$(ls /media/*/autounattend.xml) || dialog 'Select language settings'
xmllint --noout "$answers" || dialog 'The answer file is invalid'
setup='//settings[@pass="windowsPE"]/component[@name="Microsoft-Windows-Setup"]'

answer "$setup/RunSynchronous/*/Path" | run_lines || dialog 'A command failed'
for check in TPM SecureBoot; do grep -q "Bypass${check}Check" /tmp/registry || dialog "This PC can't run Windows 11"; done
edition=$(sed -n "$(answer "$setup//MetaData[Key='/IMAGE/INDEX']/Value")p" /media/sr0/sources/editions.txt)
case $edition,$(answer "$setup/UserData/ProductKey/Key") in
  *Eval, | Professional,VK7JG-*) ;;
  *) dialog 'Enter your product key' ;;
esac
disk=$(ls /dev/[sv]da)
[ "$disk" = /dev/sda ] || ls /media/*/'$WinPEDriver$'/viostor/*.inf >/dev/null || dialog 'We could not find any drives'
[ "$(answer "$setup//CreatePartition/Type" | xargs)" = 'EFI MSR Primary' ] || dialog 'The partitions do not suit UEFI'

set -e -- $(answer "$setup//CreatePartition/Size")
printf 'label: gpt\n,%sM,U\n,%sM\n,\n' "$@" | sfdisk -q "$disk"
mkfs.vfat "${disk}1" >/dev/null
e2image -ra /media/sr0/sources/system.img "${disk}$(answer "$setup//InstallTo/PartitionID")" 2>/dev/null
mount -m "${disk}1" /run/efi
mount -m "${disk}3" /run/c
mkdir -p /run/efi/EFI/Microsoft/Boot /run/efi/EFI/Boot /run/efi/sources
cp /media/sr0/sources/kernel /media/sr0/sources/initrd /run/efi/sources
for copy in Microsoft/Boot/bootmgfw.efi Boot/bootx64.efi; do cp /media/sr0/sources/bootmgfw.efi /run/efi/EFI/$copy; done
efibootmgr -q -c -d "$disk" -L 'Windows Boot Manager' -l '\EFI\Microsoft\Boot\bootmgfw.efi'
cp "$answers" /run/c/c/Windows/Panther/unattend.xml
echo "$edition" >/run/c/c/edition
umount /run/efi /run/c
busybox reboot -f
