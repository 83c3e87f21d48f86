# Configures the init system of a file system that is about to become a disk.
kernel=$(basename "$(readlink /vmlinuz)")
update-initramfs -c -k "${kernel#vmlinuz-}"
ln -sf "boot/initrd.img-${kernel#vmlinuz-}" /initrd.img
systemctl enable systemd-networkd.service systemd-resolved.service
systemctl disable systemd-networkd-wait-online.service
# Timers would fire in every task, when its clock is set. A getty would hang up the console that is the log.
systemctl mask tmp.mount serial-getty@.service apt-daily.timer apt-daily-upgrade.timer dpkg-db-backup.timer \
  e2scrub_all.timer e2scrub_reap.service fstrim.timer man-db.timer systemd-tmpfiles-clean.timer
# These slow every boot, to make what the build has made already or what nothing uses.
systemctl mask modprobe@efi_pstore.service ldconfig.service systemd-journal-catalog-update.service systemd-hwdb-update.service
