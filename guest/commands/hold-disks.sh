# Flushes and freezes a VM's file systems until standard input ends.
sync
fstrim --all 2>/dev/null || true
# In a session of its own, because the agent kills this one when the host goes away.
setsid --wait sh -c '
  each() { findmnt -ln -t ext3,ext4,xfs,btrfs -o TARGET | xargs -d "\n" -n 1 fsfreeze "$1" 2>/dev/null; }
  trap "" PIPE
  fsfreeze --freeze / || exit
  each --freeze
  echo held
  cat
  each --unfreeze
  exit 0'
