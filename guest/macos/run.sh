# Runs a command for the host. Arguments: a marker, the user, NAME=VALUE pairs, "--", then the command.
# Both outputs end with the byte 255, the marker and the exit code. SSH alone would wait for every background program
# that holds them, and gives 255 for a lost connection as well as for a killed command.
marker=$1 user=$2
shift 2
set -- /bin/sh -c '
  cd 2>/dev/null || cd /
  umask 022
  while [ "$1" != -- ]; do export "$1"; shift; done
  shift
  exec "$@"' sh "$@"
[ "$user" = "$USER" ] || set -- /usr/bin/sudo -n -H -u "$user" -- "$@"

# A script may signal its whole process group, which these helpers are in.
trap : INT TERM

# Once the host has left, background programs write to nowhere instead of dying of SIGPIPE.
relay() {
  trap '' INT TERM
  /bin/cat 2>/dev/null
  /bin/cat >/dev/null 2>&1
}

run() {
  trap : INT TERM
  # Keeps this shell's report of a killed command out of that command's errors.
  exec 4>&2 2>/dev/null
  (exec "$@" 2>&4 4>&-)
  code=$?
  printf '\377%s%03d' "$marker" "$code"
  printf '\377%s%03d' "$marker" "$code" >&4
  # The first shell would wait for the relays, and so keep one of the connection's ten sessions.
  kill -KILL $$
}

{
  trap : INT TERM
  run "$@" 2>&1 >&3 3>&- | relay >&2 3>&-
} 3>&1 | relay
