# Stops every other process of a container until standard input ends.
# kill fails when there is none.
trap 'kill -CONT -1 2>/dev/null || true' EXIT
trap '' HUP PIPE
kill -STOP -1 2>/dev/null || true
# That input comes through another process.
for process in /proc/[0-9]*; do
  [ ! "$process/fd/1" -ef /proc/$$/fd/0 ] || kill -CONT "${process#/proc/}"
done
echo held
cat
