# Flushes and freezes a VM's file systems until standard input ends. With an argument, the files that identify this one
# machine are off the disk meanwhile.
# In a session of its own, because the agent kills this one when the host goes away.
setsid --wait sh -c '
  each() { findmnt -ln -t ext3,ext4,xfs,btrfs -o TARGET | xargs -d "\n" -n 1 fsfreeze "$1" 2>/dev/null; }
  aside=/run/gilt-identity.$$
  set_aside() {
    mkdir -m 700 "$aside" && cd / || return
    [ ! -d var/log/journal ] || { journalctl --relinquish-var; has_journal=yes; }
    {
      find var/lib/systemd/random-seed var/lib/systemd/credential.secret var/lib/dbus/machine-id -type f
      find var/log/journal -mindepth 1 -maxdepth 1
      # Keys that a recipe put there are no newer than the files of gilt.
      find etc/ssh -maxdepth 1 -name "ssh_host_*_key*" -newer etc/gilt/env
    } 2>/dev/null >"$aside/list"
    tar -c -f "$aside/files.tar" --xattrs --acls --ignore-failed-read etc/machine-id -T "$aside/list" || return
    is_aside=yes
    xargs -d "\n" rm -rf <"$aside/list" || return
    # One that is mounted over is empty on the disk already.
    mountpoint -q etc/machine-id || true >etc/machine-id
  }
  put_back() {
    mountpoint -q /etc/machine-id && kept=--exclude=etc/machine-id
    [ -z "$is_aside" ] || tar -x -f "$aside/files.tar" --xattrs --xattrs-include="*" --acls $kept -C /
    [ -z "$has_journal" ] || journalctl --flush
    rm -rf "$aside"
  }
  trap "" PIPE
  if [ "$1" ]; then
    trap put_back EXIT
    set_aside || exit
  fi
  sync
  fstrim --all 2>/dev/null
  fsfreeze --freeze / || exit
  each --freeze
  echo held
  cat
  each --unfreeze
  exit 0' sh "${1-}"
