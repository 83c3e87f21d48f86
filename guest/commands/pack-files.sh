# shellcheck shell=sh
# Writes the folder $1 as a tar of ".", or the file $1 as one of "./NAME". A file that changes meanwhile is a failure.
[ -e "$1" ] || { echo "$1 does not exist" >&2; exit 1; }
if [ -d "$1" ]; then
  cd "$1" || exit
  name=. follow=
else
  cd "${1%/*}/" || exit
  name=./${1##*/} follow=--dereference
fi
# The kernel makes these files up as they are read, so the sizes that tar would go by are wrong.
case $(stat -f -c %T "$name") in
  proc | sysfs | cgroup* | debugfs | tracefs | securityfs | configfs)
    copy=$(mktemp -d)
    trap 'rm -rf "$copy"' EXIT
    cp -R -H --preserve=mode "$name" "$copy"
    cd "$copy" || exit
    ;;
esac
tar -c --format=gnu --hard-dereference --no-unquote $follow "$name"
