# Starts a command in a container as the VM agent would. Arguments: its tag, then the command.
# The first byte tells the host that the engine got this far.
printf '\1'
ulimit -S -m "$1"
shift
while IFS=: read -r gilt_name _ _ _ _ gilt_home gilt_shell; do
  [ "$gilt_name" = "$GILT_USER" ] && break
done </etc/passwd
export HOME="${GILT_HOME-$gilt_home}" SHELL="${GILT_SHELL-$gilt_shell}"
unset GILT_USER GILT_HOME GILT_SHELL
cd "$gilt_home" 2>/dev/null || cd /
unset OLDPWD
exec "$@"
