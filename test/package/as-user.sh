#!/bin/sh
# As root, in mount and process namespaces of its own: runs a command as an ordinary user with the home $1 and the id $2.
# The account, its /tmp and whatever it starts end with the command.
set -eu
home=$1 id=$2
shift 2
mount -t tmpfs tmpfs /tmp
own=$(mktemp -d)
extend() {
  { cat "/etc/$1" && echo "$2"; } >"$own/$1"
  mount --bind "$own/$1" "/etc/$1"
}
extend passwd "stranger:x:$id:$id::$home:/bin/sh"
extend group "stranger:x:$id:"
for file in subuid subgid; do extend $file stranger:900000:65536; done
# Distributions let everybody open this, and a container that runs the tests may not.
mknod -m 666 "$own/tun" c 10 200
mount --bind "$own/tun" /dev/net/tun
# Not `exec`: this shell reaps the orphans.
setpriv --reuid "$id" --regid "$id" --clear-groups "$@" || exit
