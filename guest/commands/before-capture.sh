# Drops what belongs to this one boot.
rm -rf /var/lib/systemd/random-seed /var/log/journal
[ ! -d /var/lib/apt ] || find /var/cache/apt /var/lib/apt/lists -type f -delete
: >/etc/machine-id
# Those that a recipe put there have the epoch, $1, as their time.
[ ! -d /etc/ssh ] || find /etc/ssh -maxdepth 1 -name 'ssh_host_*_key*' -newermt "@$1" -delete
