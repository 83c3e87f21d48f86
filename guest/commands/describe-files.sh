# Lists every file on the machine's own disks: its facts, its path and its link's target, each ended by a NUL.
describe() {
  find "$1" -xdev -ignore_readdir_race -mindepth 1 ! -type s -printf '%y %m %U:%G %s %i@%C@\0%p\0%l\0'
}
describe /
[ -d /run/systemd/system ] || exit 0
findmnt -ln -t ext2,ext3,ext4,xfs,btrfs,vfat -o TARGET | while read -r mount; do
  [ "$mount" = / ] || describe "$mount"
done
