# shellcheck shell=sh
# In new network and mount namespaces: makes a host whose resolver is on its loopback, as systemd-resolved's is, and
# one neighbour with public and private addresses. Nothing lies beyond that. Then runs $1 with Node as the neighbour's
# server, and the other arguments on the host.
set -eu
PATH=$PATH:/usr/sbin:/sbin
ip link set lo up
files=$(mktemp -d)
mkfifo "$files/ready"
echo 'nameserver 127.0.0.53' >"$files/resolv.conf"
chmod 644 "$files/resolv.conf"
mount --bind "$files/resolv.conf" /etc/resolv.conf
unshare --net "$2" -e "$1" >"$files/ready" &
neighbour=$!
trap 'kill $neighbour' EXIT
read -r _ <"$files/ready"
rm -r "$files"
ip link add uplink type veth peer name uplink netns $neighbour
for network in 198.51.100 192.168.77 100.64.0; do
  ip address add $network.1/24 dev uplink
  nsenter -t $neighbour -n ip address add $network.2/24 dev uplink
done
ip link set uplink up
nsenter -t $neighbour -n ip link set uplink up
ip route add default via 198.51.100.2
shift
"$@"
