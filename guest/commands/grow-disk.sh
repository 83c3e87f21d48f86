# Grows the root partition and its file system into the free space after it.
root=$(findmnt -nvo SOURCE /)
number=/sys/class/block/${root##*/}/partition
if [ ! -e "$number" ] || ! command -v sfdisk >/dev/null; then
  echo "The root file system on $root keeps its size: growing it takes a plain partition and sfdisk."
  exit 0
fi
disk=/dev/$(lsblk -dno PKNAME "$root")
echo ', +' | sfdisk --quiet --no-reread --no-tell-kernel -N "$(cat "$number")" "$disk"
partx --update "$disk"
case $(findmnt -no FSTYPE /) in
  ext*) resize2fs "$root" ;;
  xfs) xfs_growfs / ;;
  btrfs) btrfs filesystem resize max / ;;
esac
