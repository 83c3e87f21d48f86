# Lists a container's files with their types and change times. The first item is the time from which on it is complete.
# On overlayfs, a change gives every folder above it a new inode, so a folder older than the container holds none.
# That is not so where a folder can be renamed without its content being copied.
since=0
if [ "$(stat -f -c %T /)" = overlayfs ] && grep -qsx N /sys/module/overlay/parameters/redirect_dir &&
  ! grep -qE '^[^ ]+ / overlay .*(redirect_dir|metacopy)=on' /proc/mounts; then
  since=$(stat -c %.9W /)
fi
case $since in [1-9]*) ;; *) since=0 ;; esac
[ "$(date +%s)" -ge "${since%.*}" ] || { echo 'The clock was set back during this step.' >&2 && exit 1; }
printf '%s\0' "$since"
find / -xdev -mindepth 1 ! -type s -printf '%y%C@ %P\0' -type d ! -newerct "@$((${since%.*} - 1))" -prune
