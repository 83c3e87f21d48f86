# In new network and mount namespaces: makes a host whose resolver is on its loopback, as systemd-resolved's is,
# and whose default route leads nowhere. Then runs the arguments.
set -eu
PATH=$PATH:/usr/sbin:/sbin
ip link set lo up
ip link add uplink type veth peer name nowhere
ip address add 198.51.100.1/24 dev uplink
ip link set uplink up
ip link set nowhere up
ip route add default via 198.51.100.254
resolver=$(mktemp)
echo 'nameserver 127.0.0.53' >"$resolver"
chmod 644 "$resolver"
mount --bind "$resolver" /etc/resolv.conf
rm "$resolver"
exec "$@"
