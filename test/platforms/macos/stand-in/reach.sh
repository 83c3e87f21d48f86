# Stands in for the network between host and guest. Arguments: the folder of this "Mac", an address and a port.
# The guest's sshd starts for each connection, as it does under launchd, and so listens nowhere.
machine=$1/machines/$2
[ "$3" = 22 ] && read -r pid <"$machine/pid" && grep -qF "$machine" "/proc/$pid/cmdline" || exit 1
[ "$(id -u)" = 0 ] || sudo=sudo
exec ${sudo-} nsenter --target "$pid" --mount --pid --net /usr/sbin/chroot "$machine/memory/root" /usr/sbin/sshd -i
