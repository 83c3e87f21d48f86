# Drops what belongs to this one boot.
rm -rf /var/lib/systemd/random-seed /var/log/journal
[ ! -d /var/lib/apt ] || find /var/cache/apt /var/lib/apt/lists -type f -delete
: >/etc/machine-id
