# Kills every process that carries the tag $1, and their descendants.
# The tag is the soft limit on resident size, in KiB: Linux ignores that limit, anyone can read it, and it survives
# setsid, double forks and `env -i`. sudo resets it, so descendants are followed too.
set +e
stopped=' '
found=yes
while [ -n "$found" ]; do
  found=
  parents=$(echo $stopped | tr ' ' '|')
  for file in $(grep -lsE -e "^Max resident set +$(($1 * 1024)) " -e "^PPid:.(${parents:-none})\$" /proc/[0-9]*/limits /proc/[0-9]*/status); do
    pid=${file#/proc/}
    pid=${pid%/*}
    case $stopped in *" $pid "*) continue ;; esac
    # A stopped process cannot fork while the rest are being found.
    kill -STOP "$pid" 2>/dev/null
    stopped="$stopped$pid "
    found=yes
  done
done
kill -KILL $stopped 2>/dev/null
exit 0
