# The guest, as the first process of new mount, pid and network namespaces. Arguments: the bundle, the machine's
# folder, the screen's size, and node. It sees the host's files through an overlay whose upper layer is in memory.
# The disk holds that layer as a tar, written only by a clean shutdown, and boots only with the NVRAM written with it.
set -eu
# It ends by killing every process that it can see.
[ $$ = 1 ]
bundle=$1 machine=$2 size=$3 node=$4
here=$(dirname "$0")
export PATH=/usr/sbin:/usr/bin:/sbin:/bin
read -r pid _ </proc/self/stat
exec 3<&0

memory=$machine/memory
root=$memory/root
mkdir "$memory"
mount -t tmpfs memory "$memory"
mkdir "$memory/upper" "$memory/work" "$root"
tar -x -f "$bundle/disk.img" -C "$memory/upper" --numeric-owner --xattrs --xattrs-include='*'
[ "$(cat "$memory/upper/.nvram" 2>/dev/null || echo new)" = "$(cat "$bundle/nvram.bin")" ] ||
  { echo 'The disk does not boot with this NVRAM' >&2; exit 1; }
mount -t overlay disk -o "lowerdir=/,upperdir=$memory/upper,workdir=$memory/work" "$root"
mount -t proc proc "$root/proc"
for folder in dev run tmp var/tmp; do mount -t tmpfs memory "$root/$folder"; done
chmod 755 "$root/run"
mkdir "$root/run/sshd" "$root/run/machine"
for name in null zero urandom random tty; do
  touch "$root/dev/$name"
  mount --bind "/dev/$name" "$root/dev/$name"
done
touch "$root/run/node"
mount --bind "$node" "$root/run/node"
mount --bind "$machine" "$root/run/machine"
mkfifo -m 600 "$root/run/power"
ip link set lo up

inside() {
  env -i PATH="$PATH" DISPLAY=:0 chroot "$root" "$@"
}

if [ ! -e "$root/.nvram" ]; then
  cp --remove-destination "$here"/programs/* "$root/usr/bin/"
  inside sh -ec '
    ln -sf bash /bin/sh
    ln -sf bsdtar /usr/bin/tar
    ln -sf /usr/bin/shutdown /sbin/shutdown
    ln -sf C.utf8 /usr/lib/locale/en_US.UTF-8
    mkdir -p /Users /Library/LaunchDaemons
    useradd --create-home --home-dir /Users/lume --shell /bin/zsh lume
    echo lume:lume | chpasswd --crypt-method SHA256
    rm -rf /etc/sudoers.d /etc/ssh
    printf "%s\n" "Defaults !fqdn" "root ALL=(ALL) ALL" "lume ALL=(ALL) ALL" "#includedir /etc/sudoers.d" >/etc/sudoers
    mkdir /etc/ssh
    ssh-keygen -q -t ed25519 -N "" -f /etc/ssh/key
    printf "%s\n" "HostKey /etc/ssh/key" "KexAlgorithms curve25519-sha256" >/etc/ssh/sshd_config
    cp /bin/sleep /usr/bin/Dock'
fi

inside Xvnc :0 -geometry "$size" -depth 24 -rfbport -1 -rfbunixpath /run/machine/vnc -rfbunixmode 438 \
  -SecurityTypes VncAuth -PasswordFile /run/machine/password -ac 2>"$machine/vnc.log" &
inside launchd &
# The desktop comes up after SSH does.
inside timeout 60 sh -ec '
  until [ -S /tmp/.X11-unix/X0 ]; do sleep 0.05; done
  xsetroot -solid "#ff8000"
  setsid xev -root -event keyboard -event button >/tmp/events &
  setsid setpriv --reuid lume Dock 86400 &' &
(cat <&3 >/dev/null; echo unplugged >"$root/run/power") &

echo "$pid" >"$machine/pid"
echo booted
[ "$(cat "$root/run/power")" = halt ] || exit 1
kill -KILL -1
head -c 12 /dev/urandom | base64 | tee "$root/.nvram" >"$bundle/nvram.bin"
tar -c -C "$memory/upper" --numeric-owner --xattrs --xattrs-include='*' . | dd of="$bundle/disk.img" conv=notrunc status=none
