# Starts a command over adb. Arguments: the user, the tag, NAME=VALUE pairs, "--", then the command.
user=$1
ulimit -S -m "$2"
shift 2
start='
umask 022
export HOME=/data/local/tmp
cd "$HOME"
while [ "$1" != -- ]; do export "$1"; shift; done
shift
exec "$@"'
if [ "$user" != shell ]; then
  [ ! -x /system/xbin/su ] || exec /system/xbin/su "$user" /bin/sh -c "$start" sh "$@"
  # An image with the Play Store has no su, and nobody there may do more than the shell.
  [ "$user" = root ] || { echo "This system image has no su, so nothing can run as $user" >&2; exit 126; }
fi
exec /bin/sh -c "$start" sh "$@"
