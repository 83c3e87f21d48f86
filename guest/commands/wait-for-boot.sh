# Waits until systemd has started everything, and for an address if there is a network card.
systemctl is-system-running --wait >/dev/null || true
[ -d /run/systemd/netif/links ] && systemctl --quiet is-active systemd-networkd || exit 0
for card in /sys/class/net/*/device; do
  [ ! -e "$card" ] || exec /usr/lib/systemd/systemd-networkd-wait-online --any --quiet --timeout 120
done
