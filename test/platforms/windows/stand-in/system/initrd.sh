#!/bin/busybox sh
/bin/busybox --install -s /bin
mkdir -p /dev /proc /root /media
mount -t devtmpfs dev /dev
mount -t proc proc /proc
for module in /modules/*; do insmod "$module" 2>/dev/null; done
if grep -q setup /proc/cmdline; then
  until mount -r -t iso9660 /dev/sr0 /media 2>/dev/null; do sleep 1; done
  mount -r -o loop /media/sources/system.img /root
  exec switch_root /root /bin/sh /stand-in/setup.sh
fi
until mount -t ext4 /dev/[sv]da3 /root 2>/dev/null; do sleep 1; done
exec switch_root /root /bin/sh /stand-in/boot.sh
