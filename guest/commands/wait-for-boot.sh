# Waits until systemd has started everything, and for an address if there is a network card.
# $1 is the most processes that the guest may have, or empty.
systemctl is-system-running --wait >/dev/null || true
[ -z "$1" ] || echo "$1" >/proc/sys/kernel/threads-max
# Nothing could wake a guest that suspends itself.
if [ -e /sys/power/state ]; then
  : >/run/gilt-no-sleep
  mount --bind -o ro /run/gilt-no-sleep /sys/power/state
fi
[ -d /run/systemd/netif/links ] && systemctl --quiet is-active systemd-networkd || exit 0
for card in /sys/class/net/*/device; do
  [ ! -e "$card" ] || exec /usr/lib/systemd/systemd-networkd-wait-online --any --quiet --timeout 120
done
