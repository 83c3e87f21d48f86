# Drops what belongs to this one boot, and leaves the root file system frozen with all of it on the disk.
rm -rf /var/lib/systemd/random-seed /var/log/journal
find /var/cache/apt /var/lib/apt/lists -type f -delete
: >/etc/machine-id
sync
fstrim /
fsfreeze --freeze /
